/* Paddock's version. deploy/install.mk sets it, and lists the files to rebuild when it changes. */
#pragma once

#define VERSION_QUOTED(word) #word
#define VERSION_EXPANDED(macro) VERSION_QUOTED(macro)
#define VERSION_TEXT VERSION_EXPANDED(PADDOCK_VERSION)
