/* The names at the top of a disk that hold a tenant's files. No sandbox sees the top, so any other name there
 * is the worker's own. A checkpoint's paths start with these, and a base is laid out in the same way. */
#pragma once

#define LAYOUT_WORKSPACE "workspace"
#define LAYOUT_TMP "tmp"
#define LAYOUT_ROOTS "roots"    /* has a folder for the image, named by its digest's hex digits, */
#define LAYOUT_UPPER "upper"    /* and that has the changes to the image */
#define LAYOUT_OWNER "owner"    /* a link that says whose the workspace is */
#define LAYOUT_MEMORIES "files" /* on a disk of memories */

#define LAYOUT_TREE_ROOT "/" /* the `root` of a tree of a whole disk */
