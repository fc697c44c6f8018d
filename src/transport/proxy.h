/* The proxy: a thread that moves slots for the connections that are not plain memory. It knows
 * slots, never calls. */
#pragma once

#include <sched.h>

#include "protocol/status.h"
#include "transport/transport.h"

struct proxy;

/* With room for `capacity` connections. They and `status` must outlive the proxy. */
ncclResult_t proxy_start(struct proxy **proxy, uint32_t capacity, bool serves_gpu,
                         const struct status *status);

/* Says whether the kernel let the thread move to `cores`. */
bool proxy_move(struct proxy *proxy, const cpu_set_t *cores);

/* For a connection whose transport has `progress`. Any thread may add one, at any time. */
void proxy_add(struct proxy *proxy, struct connection *connection);

/* Lets all peers see the end, those added later too. Another thread may be turning. */
void proxy_hang_up(struct proxy *proxy);

/* Ends the thread and hangs up. Accepts NULL. */
void proxy_stop(struct proxy *proxy);

/* One pass on the caller's thread, for a host rank that is waiting anyway. Says if anything moved.
 */
bool proxy_turn(struct proxy *proxy);

/* Fails to count, and says so, while the connection moves or another thread is turning. */
bool proxy_count(struct proxy *proxy, struct connection *connection, struct traffic *traffic);

/* Counts a connection that may be moving. Fails only if a thread has stopped in its turn. */
bool proxy_glance(struct proxy *proxy, const struct connection *connection,
                  struct traffic *traffic);

/* See transport.is_flushed. */
bool proxy_is_flushed(struct proxy *proxy, bool acknowledged);

/* A kernel has been launched that advances the call number by `calls`. */
void proxy_expect_launch(struct proxy *proxy, uint32_t calls);

/* A kernel has been launched that ends by writing `launch` to status.transfers_finished. */
void proxy_expect_transfers(struct proxy *proxy, uint32_t launch);

/* A kernel has been captured. A replay cannot wake the proxy, so from now on it only naps. */
void proxy_expect_replays(struct proxy *proxy);
