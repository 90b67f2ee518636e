/* Copies a stream's data to a command's stdin, and returns credit once it is written or dropped. */
#pragma once

#include "daemon/guest/io/stream.h"
#include "daemon/guest/io/terminal.h"

/* See stdin_pipe_new(). */
struct input *input_new(struct loop *loop, struct stream *stream, struct terminal *terminal,
                        int *far_end);
void input_free(struct input *input); /* accepts NULL */

void input_write(struct input *input, struct bytes data);
void input_end(struct input *input);   /* closes the pipe once all is written */
void input_close(struct input *input); /* closes it now, and discards from here on */
