/* A text file in memory: its bytes, the text that a read shows of them, and the way from one to the other. */
#pragma once

#include "worker/guest/files/encoding.h"

#define AUTO_DOCUMENT __attribute__((cleanup(document_clear)))

struct span {
    char *bytes;
    size_t size;
};

struct document {
    struct span file; /* borrowed */
    struct span text; /* UTF-8, with the file's line ends and without its mark */
    /* That of its mark; else Latin-1 if none of its lines is in UTF-8 and one is not ASCII; else unmarked. */
    const struct encoding *encoding;
    bool mixed; /* it has both lines in UTF-8 and lines in Latin-1 */

    char *decoded;           /* `text`, unless that is a part of `file` */
    size_t text_at, file_at; /* the same place, as offsets into each */
    size_t line_end;         /* in `file` */
    const struct encoding *line_encoding;
};

/* Returns false if the file is binary. */
bool document_open(struct document *document, struct span file);
void document_clear(struct document *document);

/* Where an offset of the text lies in the file. Offsets come in rising order. */
size_t document_locate(struct document *document, size_t offset);
/* The encoding of the last character that document_locate passed, and of the next one. */
const struct encoding *document_encoding_before(const struct document *document);
const struct encoding *document_encoding_after(struct document *document);
