/* Stream sockets. All are non-blocking and owned (see
 * descriptor.h); TCP ones have Nagle's delay off and keepalives on. None raises SIGPIPE. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "os/address.h"

/* Bounds a wait: it fails once `cancel` polls readable (-1 for none) or at `deadline`. */
struct patience {
  int cancel;
  int64_t deadline;
};

/* A failure names both ends, and tells refusal from silence. The caller closes `fd` even then. */
ncclResult_t socket_connect(const union address *address, struct patience patience, int *fd);

/* The same in steps that never wait. Two of them give an errno or zero: after EINPROGRESS from the
 * first, poll for POLLOUT and ask the second. */
ncclResult_t socket_open(const union address *address, int *fd);
int socket_begin_connect(int fd, const union address *address);
int socket_end_connect(int fd);

/* Add "cannot connect from 10.0.0.2 on eth0 to 10.0.0.1:4000: ", and then why not. */
void socket_add_path(struct text *text, const union address *source, const union address *target);
void socket_add_failure(struct text *text, int failure, int64_t waited);

/* Zeroed if there is none. */
union address socket_own_end(int fd);
union address socket_far_end(int fd);

/* Move exactly `bytes`. A closed connection is ncclRemoteError. On a local socket a descriptor may
 * go along: `passed` is -1 for none. The receiver's `passed` may be NULL to accept none; otherwise
 * it gets an owned descriptor, or -1. */
ncclResult_t socket_send(int fd, const void *data, size_t bytes, int passed,
                         struct patience patience);
ncclResult_t socket_receive(int fd, void *data, size_t bytes, int *passed,
                            struct patience patience);

/* Fails with ncclRemoteError if patience has ended. Never waits. */
ncclResult_t socket_check_patience(struct patience patience);

/* Waits until `fd` has one of poll's `events`. */
ncclResult_t socket_wait(int fd, short events, struct patience patience);

/* Adds what has arrived to the `*received` bytes of `data`, up to `bytes`, and never waits. Returns
 * false if the connection has ended. */
bool socket_receive_ready(int fd, void *data, size_t bytes, size_t *received);

/* Whether the far host has stopped answering, even to keepalives. The kernel sends none while data
 * is unacknowledged, and would then take a quarter of an hour to give up. */
bool socket_is_cut_off(int fd);

/* Whether the far host's kernel has all that was sent. */
bool socket_is_acknowledged(int fd);

/* Acknowledges what has arrived now, which the kernel would put off for 40 ms or more. */
void socket_acknowledge(int fd);

/* sendmsg, without SIGPIPE. It outwaits a short lack of kernel memory. A long one ends the
 * connection, or both ends would wait for what was never sent. */
ssize_t socket_send_message(int fd, const struct msghdr *message);

/* Whether errno only says to try again. */
bool socket_would_block(void);

/* Sends what fits, and waits for no room. Returns how many bytes are left, which is none if the
 * connection has ended. */
size_t socket_offer(int fd, const void *data, size_t bytes);

/* For gates. socket_listen fills in a port of zero. An address that `is_surveyed` is taken even if
 * the host cannot use it yet, or any longer, unless it is link-local and its interface has gone.
 * Both leave the reason for a failure in errno. */
ncclResult_t socket_listen(union address *address, bool is_surveyed, int *listener);
int socket_accept(int listener);
