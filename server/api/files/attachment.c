#include "server/api/files/attachment.h"

#include <event2/http.h>
#include <string.h>

#define OFFICE "application/vnd.openxmlformats-officedocument."

/* Scripts and style sheets are served as plain text, because the console's content security policy would let
 * it load any from this origin. */
static const struct {
    const char *endings, *type;
} types[] = {
    {".txt.log.py.sh.c.h.rs.go.java.sql.toml.ini.js.mjs.cjs.ts.tsx.jsx.css.diff.patch.", "text/plain"},
    {".html.htm.", "text/html"},
    {".md.", "text/markdown"},
    {".csv.", "text/csv"},
    {".tsv.", "text/tab-separated-values"},
    {".ics.", "text/calendar"},
    {".json.", "application/json"},
    {".ipynb.", "application/x-ipynb+json"},
    {".xml.", "application/xml"},
    {".yaml.yml.", "application/yaml"},
    {".pdf.", "application/pdf"},
    {".rtf.", "application/rtf"},
    {".epub.", "application/epub+zip"},
    {".zip.", "application/zip"},
    {".gz.tgz.", "application/gzip"},
    {".tar.", "application/x-tar"},
    {".parquet.", "application/vnd.apache.parquet"},
    {".doc.", "application/msword"},
    {".xls.", "application/vnd.ms-excel"},
    {".ppt.", "application/vnd.ms-powerpoint"},
    {".docx.", OFFICE "wordprocessingml.document"},
    {".xlsx.", OFFICE "spreadsheetml.sheet"},
    {".pptx.", OFFICE "presentationml.presentation"},
    {".odt.", "application/vnd.oasis.opendocument.text"},
    {".ods.", "application/vnd.oasis.opendocument.spreadsheet"},
    {".png.", "image/png"},
    {".jpg.jpeg.", "image/jpeg"},
    {".gif.", "image/gif"},
    {".webp.", "image/webp"},
    {".avif.", "image/avif"},
    {".bmp.", "image/bmp"},
    {".tif.tiff.", "image/tiff"},
    {".svg.", "image/svg+xml"},
    {".mp3.", "audio/mpeg"},
    {".m4a.", "audio/mp4"},
    {".wav.", "audio/wav"},
    {".flac.", "audio/flac"},
    {".ogg.opus.", "audio/ogg"},
    {".mp4.", "video/mp4"},
    {".mov.", "video/quicktime"},
    {".webm.", "video/webm"},
};

static const char *type_of(const char *name)
{
    const char *dot = strrchr(name, '.');
    AUTO_FREE char *ending = xprintf("%s.", dot ? dot : ".");
    for (size_t i = 0; i < COUNT(types); i++)
        if (strcasestr(types[i].endings, ending))
            return types[i].type;
    return "application/octet-stream";
}

const char *attachment_describe(struct call *call, const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    AUTO_FREE char *encoded = must(evhttp_uriencode(name, -1, 0));
    AUTO_FREE char *plain = xstrdup(name); /* for clients that do not read `filename*` */
    for (char *c = plain; *c; c++)
        if (*c < ' ' || *c > '~' || strchr("\"\\%", *c))
            *c = '_';
    AUTO_FREE char *disposition = xprintf("attachment; filename=\"%s\"; filename*=UTF-8''%s", plain, encoded);
    call_header(call, "Content-Disposition", disposition);
    call_header(call, "Content-Security-Policy", "sandbox allow-downloads; default-src 'none'");
    return type_of(name);
}
