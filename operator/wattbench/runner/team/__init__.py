"""The pods of a target with several nodes: how they find each other, and how the leader calls the others."""
