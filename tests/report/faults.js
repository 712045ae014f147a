// Returns the text that a reader could not read: cut off, outside its figure or cell, under other text, or too faint.
for (const fold of document.querySelectorAll("details")) fold.open = true;
const found = [], page = document.documentElement, pen = new OffscreenCanvas(1, 1).getContext("2d");
if (page.scrollWidth > page.clientWidth) found.push("the page scrolls sideways");

const lights = new Map();
function light(colour) {  // WCAG's relative luminance
  if (!lights.has(colour)) {
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(part => ((part / 255 + 0.055) / 1.055) ** 2.4);
    lights.set(colour, 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05);
  }
  return lights.get(colour);
}

const placed = new Map(), range = document.createRange();
const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
while (texts.nextNode()) {
  const words = texts.currentNode.data.trim(), element = texts.currentNode.parentElement;
  if (!words || element.closest("script, title, select") || !element.checkVisibility()) continue;
  range.selectNode(texts.currentNode);
  const inSvg = element instanceof SVGElement, frames = [page, element.closest("figure, td, th, nav") ?? page];
  let paper;
  for (let above = element; above; above = above.parentElement) {
    const style = getComputedStyle(above);
    if (above !== element || !inSvg) if (style.overflowX !== "visible") frames.push(above);
    if (style.backgroundColor !== "rgba(0, 0, 0, 0)") paper ??= style.backgroundColor;
  }
  const style = getComputedStyle(element), contrast = light(inSvg ? style.fill : style.color) / light(paper);
  if (Math.max(contrast, 1 / contrast) < 4.5) found.push(`faint: ${words}`);
  if (parseFloat(style.fontSize) < 11) found.push(`small: ${words}`);
  const group = element.closest("figure, tr, nav");
  if (!placed.has(group)) placed.set(group, []);
  for (const box of inSvg ? [element.getBoundingClientRect()] : range.getClientRects()) {
    const edges = frames.map(frame => frame.getBoundingClientRect());
    if (edges.some(edge => box.left < edge.left - 2 || box.right > edge.right + 2)) found.push(`cut off: ${words}`);
    if (!group) continue;
    for (const [other, near] of placed.get(group))
      if (Math.min(box.right, near.right) - Math.max(box.left, near.left) > 3
          && Math.min(box.bottom, near.bottom) - Math.max(box.top, near.top) > 6) found.push(`overlap: ${words} | ${other}`);
    placed.get(group).push([words, box]);
  }
}
return [...new Set(found)];
