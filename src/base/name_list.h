/* Lists that select devices by name: "mlx5_0,mlx5_1:2". Items are prefixes. A leading "^" excludes
 * them instead, and a leading "=" (or "^=") takes whole names. */
#pragma once

enum { NAME_LIST_NO_PORT = -1 };

/* With a `port`, an item may end in ":port". Without one, a colon is part of the name. */
bool name_list_selects(const char *list, const char *name, int port);
