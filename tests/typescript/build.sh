#!/bin/sh
# build.sh DIR: copies the TypeScript SDK, its example and its tests to DIR, and compiles them there with the
# packages in build/node. So the checkout gets no node_modules, and several tests can build at once.
set -eu
cd "$(dirname "$0")/../.."
if [ ! -d build/node/node_modules/openapi-typescript ]; then
    echo "the TypeScript SDK's tools are not in build/node: run deploy/setup.sh test" >&2
    exit 1
fi

mkdir -p "$1/node_modules"
tar -c --exclude node_modules --exclude dist --exclude openapi.ts \
    package.json .gitignore docs/openapi.yaml clients/typescript clients/chat-example tests/typescript |
    tar -x --no-same-owner -C "$1"
ln -s "$PWD"/build/node/node_modules/* "$PWD/build/node/node_modules/.bin" "$1/node_modules"
ln -s ../clients/typescript "$1/node_modules/paddock-sandbox"
cd "$1"
npm run --silent --no-update-notifier prepare
node_modules/.bin/tsc --project clients/chat-example
node_modules/.bin/tsc --project tests/typescript
