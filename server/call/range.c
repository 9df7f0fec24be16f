#include "server/call/range.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* -1 if no number comes next. One that is too large becomes the largest. */
static json_int_t take_number(const char **text)
{
    char *end = NULL;
    *text += strspn(*text, " \t");
    if (!isdigit((unsigned char)**text))
        return -1;
    json_int_t number = strtoll(*text, &end, 10);
    *text = end + strspn(end, " \t");
    return number;
}

json_t *range_parse(const char *header)
{
    if (strncasecmp(header, "bytes=", 6) != 0)
        return NULL;
    header += 6;
    json_int_t first = take_number(&header);
    if (*header++ != '-')
        return NULL;
    json_int_t last = take_number(&header);
    if (*header || (first < 0 && last < 0) || (last >= 0 && last < first))
        return NULL;
    if (first < 0)
        return json_pack("{s:I}", "suffix", last);
    return last < 0 ? json_pack("{s:I}", "first", first)
                    : json_pack("{s:I,s:I}", "first", first, "last", last);
}
