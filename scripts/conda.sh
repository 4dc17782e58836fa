# shellcheck shell=bash
# Installs conda-forge packages in the cache, one folder for each tool.

cache=${BERTH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/berth}
[[ $cache == /* ]] || cache=$PWD/$cache

say() { printf 'dev: %s\n' "$*" >&2; }

die() {
    say "$@"
    exit 1
}

have() { command -v "$1" >/dev/null; }

# installed FOLDER PROGRAM
# A conda folder cannot be built elsewhere and renamed, so a marker beside it shows an unfinished one.
installed() { [[ -x $cache/$1/bin/$2 && ! -e $cache/$1.unfinished ]]; }

# conda_install FOLDER PROGRAM PACKAGE...
conda_install() {
    local folder=$1 program=$2 installer
    shift 2
    installed "$folder" "$program" && return
    installer=$(command -v micromamba || command -v mamba || command -v conda) || return
    mkdir -p "$cache" || return
    (
        # Another run may be installing the same folder.
        if have flock; then flock 9; fi
        installed "$folder" "$program" && exit
        say "installing $* from conda-forge in $cache/$folder"
        touch "$cache/$folder.unfinished" &&
            rm -rf "${cache:?}/$folder" &&
            MAMBA_ROOT_PREFIX=$cache/mamba "$installer" create --quiet --yes --prefix "$cache/$folder" \
                --override-channels --channel conda-forge "$@" >&2 </dev/null &&
            rm "$cache/$folder.unfinished"
    ) 9>"$cache/install.lock"
}
