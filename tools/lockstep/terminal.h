/* Text for people. Whatever it is made from, it cannot steer their terminal. */
#pragma once

#include <stdio.h>

enum style { STYLE_PLAIN, STYLE_STRONG, STYLE_FAINT, STYLE_GOOD, STYLE_WARNING, STYLE_BAD };

/* Like fprintf, through terminal_clean. The style shows only on a terminal, and without NO_COLOR.
 * Line ends pass, so a name that must stay on its line goes through text_copy_name first. */
void terminal_print(FILE *stream, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Whether the stream is a terminal that understands escape sequences. */
bool terminal_is_live(FILE *stream);

/* Puts '?' for each byte that is not UTF-8, or is of a control character other than a line end. */
void terminal_clean(char *text);
