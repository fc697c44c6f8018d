/* Where the library is that belongs to this program. */
#pragma once

/* The absolute path of ../lib/libnccl.so.2, from the program's real folder. Exits if it is gone. */
const char *library_path(void);
