/*
 * The gateway drops a client that stays silent, and a program may not call the library for hours.
 * So a heartbeat speaks for it. That thread only sends: all reading is the program's.
 */
#include "client/lib/websocket.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "client/lib/error.h"
#include "client/lib/heartbeat.h"
#include "client/lib/tcp.h"
#include "client/lib/upgrade.h"

#define OPEN_SECONDS 30
#define LONGEST_TIMEOUT 40
#define BEATS_PER_TIMEOUT 4
/* Far above any request. It bounds the answers to a peer that pings and never reads. */
#define MAX_UNSENT ((size_t)1 << 30)

struct sandboxd_websocket {
    struct sandboxd_libraries libraries;
    struct sandboxd_url url; /* GnuTLS keeps a pointer to its host */
    struct sandboxd_heartbeat heartbeat;
    pthread_mutex_t lock; /* for all below */
    struct sandboxd_stream stream;
    wslay_event_context_ptr events;
    struct sandboxd_queue frames; /* that are yet to be written to the stream */
    unsigned silent_beats;
    int end; /* an errno, once the connection is over */

    struct sandboxd_queue *incoming;
    bool reads_text;
    bool reads_data;  /* the frame that is being read is no control frame */
    bool reads_final; /* and is its message's last */
};

/* The descriptor becomes readable, and so the program's loop comes to hear of it. */
static void end(struct sandboxd_websocket *websocket, int cause)
{
    if (!websocket->end)
        websocket->end = cause;
    shutdown(websocket->stream.fd, SHUT_RDWR);
}

static ssize_t read_bytes(wslay_event_context_ptr events, uint8_t *room, size_t size, int flags,
                          void *context)
{
    struct sandboxd_websocket *websocket = context;
    struct sandboxd_queue *unread = &websocket->stream.unread;
    (void)flags;
    if ((size = MIN(size, sandboxd_queue_size(unread))) == 0) {
        websocket->libraries.wslay_event_set_error(events, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    memcpy(room, unread->data + unread->start, size);
    unread->start += size;
    return (ssize_t)size;
}

static ssize_t write_bytes(wslay_event_context_ptr events, const uint8_t *data, size_t size,
                           int flags, void *context)
{
    struct sandboxd_websocket *websocket = context;
    (void)events;
    (void)flags;
    return sandboxd_queue_append(&websocket->frames, (const char *)data, size) ? (ssize_t)size : -1;
}

static int make_mask(wslay_event_context_ptr events, uint8_t *mask, size_t size, void *context)
{
    const struct sandboxd_websocket *websocket = context;
    (void)events;
    return websocket->libraries.gnutls_rnd(GNUTLS_RND_NONCE, mask, size) < 0 ? -1 : 0;
}

static void on_frame_start(wslay_event_context_ptr events,
                           const struct wslay_event_on_frame_recv_start_arg *frame, void *context)
{
    struct sandboxd_websocket *websocket = context;
    (void)events;
    websocket->reads_data = !wslay_is_ctrl_frame(frame->opcode);
    websocket->reads_final = frame->fin;
    if (websocket->reads_data && frame->opcode != WSLAY_CONTINUATION_FRAME)
        websocket->reads_text = frame->opcode == WSLAY_TEXT_FRAME;
}

static void deliver(struct sandboxd_websocket *websocket, const void *data, size_t size)
{
    if (websocket->reads_data && size > 0 && websocket->end != ENOMEM &&
        !sandboxd_queue_append(websocket->incoming, data, size))
        end(websocket, ENOMEM);
}

static void on_frame_piece(wslay_event_context_ptr events,
                           const struct wslay_event_on_frame_recv_chunk_arg *piece, void *context)
{
    (void)events;
    deliver(context, piece->data, piece->data_length);
}

static void on_frame_end(wslay_event_context_ptr events, void *context)
{
    struct sandboxd_websocket *websocket = context;
    (void)events;
    if (websocket->reads_text && websocket->reads_final)
        deliver(websocket, "\n", 1);
}

static void queue_message(struct sandboxd_websocket *websocket, uint8_t opcode, const char *data,
                          size_t size)
{
    struct wslay_event_msg message = {opcode, (const uint8_t *)data, size};
    if (!websocket->end && websocket->libraries.wslay_event_queue_msg(websocket->events, &message))
        end(websocket, ENOMEM);
}

static bool has_unsent(const struct sandboxd_websocket *websocket)
{
    return sandboxd_queue_size(&websocket->stream.unsent) > 0;
}

static void flush(struct sandboxd_websocket *websocket)
{
    struct sandboxd_queue *frames = &websocket->frames;
    bool was_behind = has_unsent(websocket);
    if (websocket->libraries.wslay_event_send(websocket->events) < 0 ||
        (sandboxd_queue_size(frames) > 0 &&
         !sandboxd_stream_write(&websocket->stream, frames->data + frames->start,
                                sandboxd_queue_size(frames))) ||
        sandboxd_queue_size(&websocket->stream.unsent) > MAX_UNSENT)
        end(websocket, ENOMEM);
    frames->start = frames->end;
    /* A ping would be far behind in the queue, so a peer that takes bulk counts as alive. */
    if (sandboxd_stream_flush(&websocket->stream) && was_behind)
        websocket->silent_beats = 0;
}

/* While the program does not read, a pong takes the place of a ping, whose answers would pile up.
 */
static void beat(void *context)
{
    struct sandboxd_websocket *websocket = context;
    bool has_unread = poll(&(struct pollfd){websocket->stream.fd, POLLIN}, 1, 0) > 0;
    websocket->silent_beats = has_unread ? 0 : websocket->silent_beats + 1;
    if (websocket->silent_beats > BEATS_PER_TIMEOUT)
        end(websocket, ETIMEDOUT);
    if (!has_unsent(websocket))
        queue_message(websocket, has_unread ? WSLAY_PONG : WSLAY_PING, NULL, 0);
    flush(websocket);
}

static struct sandboxd_error *start(struct sandboxd_websocket *websocket, long timeout)
{
    static const struct wslay_event_callbacks callbacks = {
        read_bytes, write_bytes, make_mask, on_frame_start, on_frame_piece, on_frame_end};
    wslay_event_context_ptr events;
    if (websocket->libraries.wslay_event_context_client_init(&events, &callbacks, websocket))
        return sandboxd_error_no_memory();
    websocket->events = events;
    websocket->libraries.wslay_event_config_set_no_buffering(events, true);

    timeout = timeout > 0 ? MIN(timeout, LONGEST_TIMEOUT) : LONGEST_TIMEOUT;
    websocket->heartbeat = (struct sandboxd_heartbeat){
        &websocket->lock, timeout * 1000 / BEATS_PER_TIMEOUT, beat, websocket};
    int cause = sandboxd_heartbeat_start(&websocket->heartbeat);
    return cause ? sandboxd_error_new("out_of_memory", "cannot start a thread: %s", strerror(cause))
                 : NULL;
}

struct sandboxd_error *sandboxd_websocket_open(const char *text, const char *key,
                                               const char *ca_file,
                                               struct sandboxd_websocket **opened)
{
    struct sandboxd_websocket *websocket = malloc(sizeof(*websocket));
    if (!websocket)
        return sandboxd_error_no_memory();
    *websocket = (struct sandboxd_websocket){.lock = PTHREAD_MUTEX_INITIALIZER,
                                             .stream = {&websocket->libraries, .fd = -1}};

    int64_t deadline = sandboxd_tcp_deadline(OPEN_SECONDS);
    struct sandboxd_url *url = &websocket->url;
    long timeout = 0;
    struct sandboxd_error *error = sandboxd_libraries_load(&websocket->libraries);
    if (!error)
        error = sandboxd_url_parse(&websocket->libraries, text, url);
    if (!error && !key)
        error = sandboxd_error_new("unauthenticated", "a gateway needs a key: make one with "
                                                      "`sandboxctl key create`, and put it in "
                                                      "SANDBOXD_KEY");
    if (!error)
        error = sandboxd_stream_open(&websocket->stream, url, ca_file, deadline);
    if (!error)
        error = sandboxd_upgrade(&websocket->stream, url, key, deadline, &timeout);
    if (!error)
        error = start(websocket, timeout);
    if (error)
        sandboxd_websocket_free(websocket);
    else
        *opened = websocket;
    return error;
}

void sandboxd_websocket_free(struct sandboxd_websocket *websocket)
{
    sandboxd_heartbeat_stop(&websocket->heartbeat);
    if (websocket->events)
        websocket->libraries.wslay_event_context_free(websocket->events);
    sandboxd_stream_close(&websocket->stream);
    sandboxd_queue_clear(&websocket->frames);
    free(websocket);
}

int sandboxd_websocket_fd(const struct sandboxd_websocket *websocket)
{
    return websocket->stream.fd;
}

bool sandboxd_websocket_has_unsent(struct sandboxd_websocket *websocket)
{
    pthread_mutex_lock(&websocket->lock);
    bool answer = has_unsent(websocket);
    pthread_mutex_unlock(&websocket->lock);
    return answer;
}

void sandboxd_websocket_send(struct sandboxd_websocket *websocket, struct sandboxd_queue *lines,
                             const char *raw, size_t size)
{
    pthread_mutex_lock(&websocket->lock);
    while (sandboxd_queue_size(lines) > 0) {
        const char *line = lines->data + lines->start;
        size_t length = (size_t)((const char *)rawmemchr(line, '\n') - line);
        queue_message(websocket, WSLAY_TEXT_FRAME, line, length);
        lines->start += length + 1;
    }
    if (size > 0)
        queue_message(websocket, WSLAY_BINARY_FRAME, raw, size);
    flush(websocket);
    pthread_mutex_unlock(&websocket->lock);
}

static void read_frames(struct sandboxd_websocket *websocket)
{
    const struct sandboxd_libraries *call = &websocket->libraries;
    int cause = sandboxd_stream_read(&websocket->stream);
    if (sandboxd_queue_size(&websocket->stream.unread) > 0)
        websocket->silent_beats = 0;
    if (call->wslay_event_recv(websocket->events) < 0)
        cause = ENOMEM;
    else if (!call->wslay_event_want_read(websocket->events))
        cause = call->wslay_event_get_close_received(websocket->events) ? ESHUTDOWN : EPROTO;
    flush(websocket);
    if (cause)
        end(websocket, cause);
}

static struct sandboxd_error *explain(int cause)
{
    if (cause == ENOMEM)
        return sandboxd_error_no_memory();
    if (cause == ESHUTDOWN)
        return sandboxd_error_new("connection_lost", "the daemon behind the gateway closed the "
                                                     "connection: see its log for the reason");
    if (cause == EPIPE || cause == ECONNRESET)
        return sandboxd_error_new("connection_lost", "the gateway closed the connection: it has "
                                                     "stopped, or heard nothing for too long");
    if (cause == ETIMEDOUT)
        return sandboxd_error_new("connection_lost", "the gateway has stopped answering: check it, "
                                                     "and the network");
    return sandboxd_error_new("connection_lost", "the connection to the gateway failed: %s",
                              strerror(cause));
}

struct sandboxd_error *sandboxd_websocket_receive(struct sandboxd_websocket *websocket,
                                                  struct sandboxd_queue *incoming)
{
    size_t before = sandboxd_queue_size(incoming);
    pthread_mutex_lock(&websocket->lock);
    websocket->incoming = incoming;
    read_frames(websocket);
    int cause = websocket->end;
    pthread_mutex_unlock(&websocket->lock);
    /* What came before the end is served first. */
    return cause && sandboxd_queue_size(incoming) == before ? explain(cause) : NULL;
}
