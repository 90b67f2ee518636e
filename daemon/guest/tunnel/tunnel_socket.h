/* TCP sockets on the sandbox's loopback. None blocks, and each function fails with errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A new socket, or -1. Closing it resets its connection, until tunnel_socket_end(). */
int tunnel_socket_new(int family);
int tunnel_socket_accept(int listener);

/* Begins to connect, or asks how that went. EINPROGRESS until it is known. */
bool tunnel_socket_connect(int fd, int family, uint16_t port);

/* Says that all was written. */
void tunnel_socket_end(int fd);

/* A new listener on 127.0.0.1, or -1. A `port` of 0 is any, and is replaced. */
int tunnel_socket_listen(uint16_t *port);

/*
 * Whether a process still has the other end, after that has ended its output: a half-close. False
 * if the kernel does not say.
 */
bool tunnel_socket_peer_reads(int fd);
