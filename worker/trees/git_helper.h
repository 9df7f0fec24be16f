/* What is asked of libgit2, inside the jail. A failure is {fault: text}.
 *
 *     {op: "status", folder}         {top, revision, index_revision}, or {} outside a repository. The data is
 *                                    records: a mark, a path relative to the folder, and a NUL
 *     {op: "diff", sizes: [2]}       {ids: [2]}; the data is the hunks, or a binary patch
 *     {op: "merge", sizes: [3]}      {merged}, of the base, ours and theirs; the data is the result
 *     {op: "rules", depth}           {}. The request's data is the .gitignore of a folder at that depth
 *     {op: "ignored"}                {ignored}, by the last rules of each depth. The request's data is a
 *                                    path, with a slash at the end for a folder. Whether a folder above it
 *                                    is ignored plays no part
 *
 * The contents that `sizes` measures follow one another in the request's data. */
#pragma once

#include "paddock/protocol/frame.h"

enum git_mark {
    GIT_MARK_INDEXED = 'I',
    GIT_MARK_DIRTY = 'D',   /* `git status` names it; with a slash at the end, all that is in it */
    GIT_MARK_REMOVED = 'R', /* in the last commit, and no longer in the index */
};

MUST_CHECK int git_helper_open(struct error *err);
void git_helper_answer(const struct frame *request, json_t *head, struct evbuffer *data);
