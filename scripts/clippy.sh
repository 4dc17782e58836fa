#!/bin/sh
# Stands in for rustc, so that one build both lints and makes the tests.
exec clippy-driver "$@" --deny warnings
