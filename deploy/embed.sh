#!/bin/sh
# Prints C that builds the named files into a program, as the table of include/paddock/base/embedded.h.
set -eu
echo '#include "paddock/base/embedded.h"'
n=0
for path; do
    n=$((n + 1))
    printf '__asm__(".pushsection .rodata\\nfile%d: .incbin \\"%s\\"\\n.byte 0\\n.popsection");\n' "$n" "$path"
    printf 'extern const char file%d[];\n' "$n"
done
echo 'const struct embedded embedded_files[] = {'
n=0
for path; do
    n=$((n + 1))
    printf '    {"%s", file%d, %d},\n' "$path" "$n" "$(wc -c <"$path")"
done
echo '    {0}};'
