/* An OpenAI-style token server whose timing is known, for judging load generators. Linux only.
 *
 *   metronome TTFT_MS ITL_MS TOKENS [CERTIFICATE]
 *
 * It listens on 127.0.0.1 and prints its port. Every completion streams exactly max_tokens one-token events: the first
 * TTFT_MS after the request arrived, the rest ITL_MS apart. Events that are due together share a write, so that with
 * no delays the client is the limit and not this server.
 *
 * GET /truth gives what the server itself saw of the requests for TOKENS tokens, which leaves out clients' probes.
 * With METRONOME_METRICS set, GET /metrics gives one of vLLM's gauges.
 * With METRONOME_COUNTS set, a client that asks gets the running count of tokens in each event, as from vLLM.
 * A request's time is the kernel's stamp on its last packet, so a wait for this server is not blamed on the client.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { MAX_FD = 16384, IN_CAP = 1 << 18, OUT_CAP = 16384, EVENTS_PER_WRITE = 16 };

typedef struct {
    SSL *tls;
    int in_len, out_len, out_sent;
    int active, chat, stream, usage, counts, prompt, total, sent;
    double arrived, first, due;
    char out[OUT_CAP], in[IN_CAP];
} Conn;

static Conn *conns[MAX_FD];
static SSL_CTX *tls_context;
static int poller, top_fd, in_flight, counted_length;
static double ttft, itl;
static char token_events[2][512]; /* by `chat` */
static struct {
    long requests, tokens;
    int peak;
    double ttft_sum, tpot_sum, begin, end, cpu_begin, cpu_end;
} truth;

static double seconds(struct timespec t) { return t.tv_sec + t.tv_nsec / 1e9; }

static double read_clock(clockid_t clock) {
    struct timespec t;
    clock_gettime(clock, &t);
    return seconds(t);
}

static double now(void) { return read_clock(CLOCK_REALTIME); } /* the clock that stamps packets */

static void watch(int fd, int op, int events) {
    epoll_ctl(poller, op, fd, &(struct epoll_event){.events = events, .data.fd = fd});
}

static void drop(int fd) {
    in_flight -= conns[fd]->active;
    SSL_free(conns[fd]->tls);
    free(conns[fd]);
    conns[fd] = NULL;
    close(fd);
}

/* Writes what is pending; a full socket parks the connection until it drains. */
static void flush(int fd) {
    Conn *c = conns[fd];
    int n = c->out_len ? write(fd, c->out + c->out_sent, c->out_len - c->out_sent) : 0;
    if (n < 0 && errno != EAGAIN) return drop(fd);
    if (n > 0) c->out_sent += n;
    if (c->out_sent == c->out_len) c->out_len = c->out_sent = 0;
    else watch(fd, EPOLL_CTL_MOD, EPOLLIN | EPOLLOUT);
}

static void put(Conn *c, const char *text, int length) {
    if (c->tls) {
        if (length) SSL_write(c->tls, text, length);
        length = BIO_read(SSL_get_wbio(c->tls), c->out + c->out_len, OUT_CAP - c->out_len);
    } else memcpy(c->out + c->out_len, text, length);
    if (length > 0) c->out_len += length;
}

static void reply(Conn *c, const char *status, const char *body) {
    char text[1024];
    put(c, text, sprintf(text, "HTTP/1.1 %s\r\ncontent-type: application/json\r\ncontent-length: %zu\r\n\r\n%s",
        status, strlen(body), body));
}

static char *event(char *to, int chat, const char *rest) {
    char data[480];
    int n = sprintf(data, "data: {\"id\":\"cmpl-0123456789abcdef0123456789abcdef\",\"object\":\"%s\","
        "\"created\":1700000000,\"model\":\"metronome\",%s}\n\n",
        chat ? "chat.completion.chunk" : "text_completion", rest);
    return to + sprintf(to, "%x\r\n%s\r\n", n, data);
}

static char *usage_of(Conn *c, char *to) {
    sprintf(to, "{\"prompt_tokens\":%d,\"total_tokens\":%d,\"completion_tokens\":%d}", c->prompt, c->prompt + c->sent, c->sent);
    return to;
}

static char *token_event(char *to, int chat, const char *finish, const char *usage) {
    char rest[320];
    sprintf(rest, "\"choices\":[{\"index\":0,%s,\"logprobs\":null,\"finish_reason\":%s}],\"usage\":%s",
        chat ? "\"delta\":{\"content\":\" the\"}" : "\"text\":\" the\"", finish, usage);
    return event(to, chat, rest);
}

/* Adds the last token and what follows it. */
static char *finish(Conn *c, char *end, double t) {
    char rest[320], usage[128];
    c->active = 0, in_flight--;
    if (c->total == counted_length) {
        truth.requests++, truth.tokens += c->total, truth.end = t;
        truth.cpu_end = read_clock(CLOCK_PROCESS_CPUTIME_ID);
        truth.ttft_sum += c->first - c->arrived;
        if (c->total > 1) truth.tpot_sum += (t - c->first) / (c->total - 1);
    }
    usage_of(c, usage);
    if (!c->stream) {
        sprintf(rest, "{\"choices\":[{\"index\":0,%s,\"finish_reason\":\"length\"}],\"usage\":%s}",
            c->chat ? "\"message\":{\"role\":\"assistant\",\"content\":\" the\"}" : "\"text\":\" the\"", usage);
        reply(c, "200 OK", rest);
        return end;
    }
    end = token_event(end, c->chat, "\"length\"", c->counts ? usage : "null");
    if (c->usage) sprintf(rest, "\"choices\":[],\"usage\":%s", usage), end = event(end, c->chat, rest);
    return stpcpy(end, "e\r\ndata: [DONE]\n\n\r\n0\r\n\r\n");
}

static void emit(int fd) {
    Conn *c = conns[fd];
    char text[OUT_CAP / 2], usage[128], *end = text;
    double t = now();
    if (!c->sent) c->first = t;
    for (int n = 0; n < EVENTS_PER_WRITE && c->active && c->due <= t; n++, c->due += itl) {
        if (++c->sent == c->total) end = finish(c, end, t);
        else if (c->counts) end = token_event(end, c->chat, "null", usage_of(c, usage));
        else if (c->stream) end = stpcpy(end, token_events[c->chat]);
    }
    put(c, text, end - text);
    flush(fd);
}

static const char *value(const char *body, const char *key) {
    const char *at = strstr(body, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), ": ") : "";
}

/* A word is a token. A prompt that is not one text counts as 16. */
static int words(const char *text) {
    if (*text != '"') return 16;
    int count = 1;
    for (text++; *text && *text != '"'; text++) {
        count += *text == ' ';
        text += *text == '\\' && text[1];
    }
    return count;
}

static int starts(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

static void serve(Conn *c, const char *head, const char *body, double arrived) {
    if (starts(head, "GET /truth")) {
        char text[400];
        double n = truth.requests ? truth.requests : 1;
        sprintf(text, "{\"requests\":%ld,\"tokens\":%ld,\"peak_concurrency\":%d,\"seconds\":%.6f,\"cpu_seconds\":%.6f,"
            "\"ttft_ms\":%.4f,\"tpot_ms\":%.4f,\"began\":%.6f}", truth.requests, truth.tokens, truth.peak, truth.end - truth.begin,
            truth.cpu_end - truth.cpu_begin, 1e3 * truth.ttft_sum / n, 1e3 * truth.tpot_sum / n, truth.begin);
        return reply(c, "200 OK", text);
    }
    if (starts(head, "GET /v1/models"))
        return reply(c, "200 OK", "{\"object\":\"list\",\"data\":[{\"id\":\"metronome\",\"object\":\"model\"}]}");
    if (starts(head, "GET /health")) return reply(c, "200 OK", "{}");
    if (starts(head, "GET /metrics") && getenv("METRONOME_METRICS")) {
        char text[64];
        sprintf(text, "vllm:num_requests_running %d\n", in_flight);
        return reply(c, "200 OK", text);
    }
    c->chat = starts(head, "POST /v1/chat/completions");
    if (!c->chat && !starts(head, "POST /v1/completions")) return reply(c, "404 Not Found", "{}");

    c->total = atoi(value(body, "\"max_completion_tokens\""));
    if (c->total < 1) c->total = atoi(value(body, "\"max_tokens\""));
    if (c->total < 1) c->total = 16;
    c->prompt = words(value(body, "\"prompt\""));
    c->stream = *value(body, "\"stream\"") == 't';
    c->usage = *value(body, "\"include_usage\"") == 't';
    c->counts = *value(body, "\"continuous_usage_stats\"") == 't' && getenv("METRONOME_COUNTS");
    c->sent = 0, c->active = 1, c->arrived = arrived, c->due = arrived + ttft;
    if (!truth.begin && c->total == counted_length)
        truth.begin = arrived, truth.cpu_begin = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    if (++in_flight > truth.peak) truth.peak = in_flight;
    const char *opening =
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream; charset=utf-8\r\ntransfer-encoding: chunked\r\n\r\n";
    if (c->stream) put(c, opening, strlen(opening));
}

static void receive(int fd) {
    Conn *c = conns[fd];
    char control[CMSG_SPACE(sizeof(struct timespec))];
    struct iovec space = {c->in + c->in_len, IN_CAP - 1 - c->in_len};
    struct msghdr message = {.msg_iov = &space, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    int n = recvmsg(fd, &message, 0);
    if (n < 0 && errno == EAGAIN) return;
    if (n <= 0) return drop(fd);
    struct cmsghdr *stamp = CMSG_FIRSTHDR(&message);
    double arrived = stamp ? seconds(*(struct timespec *)CMSG_DATA(stamp)) : now();
    if (c->tls) {
        BIO_write(SSL_get_rbio(c->tls), space.iov_base, n);
        while ((n = SSL_read(c->tls, c->in + c->in_len, IN_CAP - 1 - c->in_len)) > 0) c->in_len += n;
        put(c, "", 0); /* its half of the handshake */
    } else c->in_len += n;
    c->in[c->in_len] = 0;
    char *blank = strstr(c->in, "\r\n\r\n"), *length = strcasestr(c->in, "content-length:");
    if (blank && !(length && length < blank && c->in + c->in_len - blank - 4 < atoi(length + 15))) {
        c->in_len = 0;
        serve(c, c->in, blank + 4, arrived);
    }
    flush(fd);
}

static void admit(int listener) {
    for (int fd; (fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0;) {
        if (fd >= MAX_FD) { close(fd); continue; }
        Conn *c = conns[fd] = calloc(1, sizeof(Conn));
        if (tls_context) {
            SSL_set_accept_state(c->tls = SSL_new(tls_context));
            SSL_set_bio(c->tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
        }
        if (fd > top_fd) top_fd = fd;
        watch(fd, EPOLL_CTL_ADD, EPOLLIN);
    }
}

static int listen_on_loopback(void) {
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), on = 1;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on); /* connections inherit both */
    setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on);
    if (bind(fd, (void *)&address, size) || listen(fd, 8192) || getsockname(fd, (void *)&address, &size))
        perror("listen"), exit(1);
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    return fd;
}

int main(int argc, char **argv) {
    if (argc < 4) return fprintf(stderr, "usage: %s TTFT_MS ITL_MS TOKENS [CERTIFICATE]\n", argv[0]), 2;
    ttft = atof(argv[1]) / 1e3, itl = atof(argv[2]) / 1e3, counted_length = atoi(argv[3]);
    if (argc > 4) {
        tls_context = SSL_CTX_new(TLS_server_method());
        if (SSL_CTX_use_certificate_chain_file(tls_context, argv[4]) != 1 ||
            SSL_CTX_use_PrivateKey_file(tls_context, argv[4], SSL_FILETYPE_PEM) != 1)
            return fprintf(stderr, "%s needs a certificate and its key\n", argv[4]), 2;
    }
    for (int chat = 0; chat < 2; chat++) token_event(token_events[chat], chat, "null", "null");
    signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_TIMERSLACK, 1);
    int listener = listen_on_loopback();
    poller = epoll_create1(0);
    watch(listener, EPOLL_CTL_ADD, EPOLLIN);

    for (struct epoll_event ready[1024];;) {
        double t = now(), next = t + 0.5;
        for (int fd = 0; fd <= top_fd; fd++) {
            Conn *c = conns[fd];
            if (c && c->active && !c->out_len && c->due <= t) emit(fd), c = conns[fd];
            if (c && c->active && !c->out_len && c->due < next) next = c->due;
        }
        double wait = next - now();
        int count = epoll_pwait2(poller, ready, 1024, &(struct timespec){0, wait > 0 ? wait * 1e9 : 0}, NULL);
        for (int i = 0; i < count; i++) {
            int fd = ready[i].data.fd;
            if (fd == listener) { admit(listener); continue; }
            if (conns[fd] && ready[i].events & EPOLLOUT) watch(fd, EPOLL_CTL_MOD, EPOLLIN), flush(fd);
            if (conns[fd] && ready[i].events & ~EPOLLOUT) receive(fd);
        }
    }
}
