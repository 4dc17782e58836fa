#!/usr/bin/env bash
# Lints, type-checks and unit-tests the SDKs that are not Rust, with their templates, examples and conformance policies.
# Each is checked as an author gets it, with the generated bindings. The dashboard's script is checked too.
# Usage: check-sdks.sh BERTH NPM_FOLDER
set -euo pipefail

berth=$(realpath "$1")
npm_folder=$2
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PYTHONDONTWRITEBYTECODE=1 PATH=$npm_folder/node_modules/.bin:$PATH

check_go() {
    test -z "$(gofmt -l ./*.go "$root/sdk/go" | tee /dev/stderr)"
    go vet . berth.dev/berth berth.dev/berth/berthtest
    GOOS=wasip1 GOARCH=wasm go vet . berth.dev/berth
    go test .
}

check_python() {
    ruff check --quiet --config "$root/ruff.toml" --no-respect-gitignore .
    ruff format --quiet --diff --config "$root/ruff.toml" --no-respect-gitignore .
    componentize-py --quiet --wit-path berth/wit --world plugin bindings ../"${PWD##*/}".bindings
    MYPYPATH=../${PWD##*/}.bindings mypy --strict --follow-imports=silent --cache-dir="$work/mypy" plugin.py berth
    python3 -m unittest
}

check_js() {
    local options=(--allowJs --checkJs --strict --target es2022 --module nodenext --lib "es2022,dom")
    cp "$root/eslint.config.js" . && ln -s "$npm_folder/node_modules" .
    eslint .
    # The declarations are made from the source's annotations, and must not lag behind them.
    mkdir shipped && mv berth/{host,index,rules,testing,views,world}.d.ts shipped
    tsc "${options[@]}" --noEmit plugin.js berth/exports.js berth/imports.d.ts
    tsc "${options[@]}" --declaration --emitDeclarationOnly --outDir made berth/index.js berth/testing.js berth/imports.d.ts
    diff -ru shipped made
    tsc --strict --target es2022 --module nodenext --noEmit shipped/*.d.ts
    node --test --test-reporter=dot plugin.test.js
}

check_ts() {
    tsc --strict --noUnusedLocals --target es2022 --module nodenext --noEmit plugin.ts
}

check_c() {
    local warnings=(-std=c11 -Wall -Wextra -Wconversion -Werror)
    cppcheck --quiet --std=c11 --enable=warning,performance,portability --error-exitcode=1 ./*.c berth/*.c
    "${CC:-cc}" "${warnings[@]}" -fsyntax-only ./*.c berth/*.c
    ASAN_OPTIONS=detect_leaks=0 make --silent test CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all"
}

cp "$root/tests/conformance/cases.json" "$work"
for entry in go:licences python:measured-load js:maintenance-window c:spot-nodes; do
    language=${entry%:*}
    cd "$work"
    "$berth" plugin new "$language" --lang "$language" >/dev/null
    cp -R "$root/sdk/examples/${entry#*:}" "$language-example"
    "$berth" plugin sdk "$language-example"
    # The conformance policy and its test replace the template's.
    cp -R "$language" "$language-conformance"
    cp -R "$root/tests/conformance/$language/." "$language-conformance"
    for project in "$language" "$language-example" "$language-conformance"; do
        echo "Checking $project"
        (cd "$project" && "check_$language")
    done
done
for entry in go:pod-state python:target-load ts:preemption-toleration c:qos-sort; do
    echo "Checking ${entry#*:}"
    cp -R "$root/sdk/examples/${entry#*:}" "$work"
    "$berth" plugin sdk "$work/${entry#*:}"
    (cd "$work/${entry#*:}" && "check_${entry%:*}")
done
zig fmt --check "$root/sdk/examples/raw"

echo "Checking the dashboard's script"
mkdir "$work/dashboard" && cd "$work/dashboard"
cp "$root/host/dashboard/page/script.js" "$root/eslint.config.js" . && ln -s "$npm_folder/node_modules" .
# The type checker knows a browser's globals, and finds any other name.
eslint --rule 'no-undef: off' script.js
tsc --allowJs --checkJs --strict --target es2023 --lib es2023,dom --noEmit script.js
