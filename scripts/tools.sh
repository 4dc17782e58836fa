# shellcheck shell=bash
# Puts each tool on PATH: the user's own if it will do, otherwise one in the cache.
: "${cache:?scripts/conda.sh must be sourced first}" "${root:?}"

rust_version=1.96
kubernetes_version=1.34.3
wasm_target=wasm32-unknown-unknown
oldest_rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/Cargo.toml")

need_c_compiler() {
    [[ -n ${CC:-} ]] || have cc || die "no C compiler was found. Install one:
  Debian, Ubuntu:  apt-get install build-essential
  Fedora:          dnf install gcc
  macOS:           xcode-select --install"
}

# own_rust_will_do PROGRAM...
own_rust_will_do() {
    local rustc=${RUSTC:-rustc} version libraries program
    version=$("$rustc" --version 2>/dev/null) || return
    [[ $version =~ ^rustc\ 1\.([0-9]+) ]] && ((BASH_REMATCH[1] >= ${oldest_rust#1.})) || return
    libraries=$("$rustc" --print target-libdir --target "$wasm_target" 2>/dev/null) || return
    compgen -G "$libraries/libstd-*" >/dev/null || return
    for program in cargo "$@"; do
        "$program" --version >/dev/null 2>&1 || return
    done
}

use_rust() {
    export PATH=$1:$PATH
    # Inside a build script these name the toolchain that lacks the wasm target.
    unset CARGO RUSTC RUSTDOC RUSTUP_TOOLCHAIN
}

cached_rustup() { RUSTUP_HOME=$cache/rustup rustup "$@"; }

use_rust_from_rustup() {
    local rustc
    [[ -e $cache/rustup/$rust_version.finished ]] || return
    rustc=$(cached_rustup which --toolchain "$rust_version" rustc) && use_rust "$(dirname "$rustc")"
}

install_rust_with_rustup() {
    have rustup || return
    say "installing Rust $rust_version with rustup in $cache/rustup"
    mkdir -p "$cache/rustup" &&
        cached_rustup toolchain install "$rust_version" --no-self-update --profile minimal \
            --component clippy,rustfmt --target "$wasm_target" >&2 &&
        touch "$cache/rustup/$rust_version.finished"
}

# need_rust PROGRAM...: a toolchain with the wasm target and those programs.
need_rust() {
    if own_rust_will_do "$@" || use_rust_from_rustup; then return; fi
    if conda_install "rust-$rust_version" cargo "rust=$rust_version" "rust-std-$wasm_target=$rust_version"; then
        use_rust "$cache/rust-$rust_version/bin"
    elif ! { install_rust_with_rustup && use_rust_from_rustup; }; then
        die "Berth needs Rust $oldest_rust or later with the $wasm_target target, and it could not be set up.
Do one of these, then run this command again:
  - install rustup, then run: rustup toolchain install stable --component clippy,rustfmt --target $wasm_target
  - install micromamba, mamba or conda; this script then takes Rust from conda-forge"
    fi
}

find_control_plane() {
    local assets=${KUBEBUILDER_ASSETS:-}
    if have etcd && have kube-apiserver; then
        return
    elif [[ -n $assets && -x $assets/etcd && -x $assets/kube-apiserver ]]; then
        export PATH=$assets:$PATH
    else
        installed "kubernetes-$kubernetes_version" kube-apiserver &&
            export PATH=$cache/kubernetes-$kubernetes_version/bin:$PATH
    fi
}

install_kubernetes() {
    conda_install "kubernetes-$kubernetes_version" kube-apiserver \
        "kubernetes-server=$kubernetes_version" "kubernetes-client=$kubernetes_version" etcd
}

need_control_plane() {
    find_control_plane && return
    install_kubernetes && find_control_plane && return
    die "this needs etcd and kube-apiserver $kubernetes_version, and they could not be set up.
Do one of these, then run this command again:
  - put both programs on PATH
  - install setup-envtest, then run: export KUBEBUILDER_ASSETS=\$(setup-envtest use -p path ${kubernetes_version%.*}.x)
  - install micromamba, mamba or conda; this script then takes them from conda-forge"
}

need_kube_scheduler() {
    need_control_plane
    have kube-scheduler && return
    install_kubernetes || die "this needs kube-scheduler $kubernetes_version as the reference, and it could not be set up.
Put it on PATH, or install micromamba, mamba or conda; this script then takes it from conda-forge."
    export PATH=$PATH:$cache/kubernetes-$kubernetes_version/bin
}

# need_tool PROGRAM FOLDER PACKAGE...
need_tool() {
    local program=$1 folder=$2
    shift 2
    have "$program" && return
    conda_install "$folder" "$program" "$@" ||
        die "this needs $program, and it could not be set up.
Put it on PATH, or install micromamba, mamba or conda; this script then takes $* from conda-forge."
    export PATH=$PATH:$cache/$folder/bin
}

need_test_tools() {
    need_tool shellcheck shellcheck-0.11 shellcheck=0.11
    need_tool kubectl "kubernetes-client-$kubernetes_version" "kubernetes-client=$kubernetes_version"
    need_tool curl curl curl
    need_tool helm helm-4.2 kubernetes-helm=4.2
    need_tool crane crane-0.21 crane=0.21
    need_tool prometheus prometheus-2.34 prometheus=2.34
    need_tool geckodriver firefox-157 firefox=157 geckodriver gtk3 alsa-lib fonts-conda-forge
}

# pinned_tool FOLDER PROGRAM PACKAGE...: for a tool whose verdicts change with its version.
pinned_tool() {
    conda_install "$@" || die "this needs micromamba, mamba or conda, to take ${*:3} from conda-forge"
    mkdir -p "$cache/$1.bin" && ln -sf "$cache/$1/bin/$2" "$cache/$1.bin/" && export PATH=$cache/$1.bin:$PATH
}

# install_once FOLDER COMMAND...
install_once() {
    local folder=$cache/$1
    [[ -d $folder && ! -e $folder.unfinished ]] && return
    say "installing $1 in $folder"
    touch "$folder.unfinished" && rm -rf "$folder" && "${@:2}" "$folder" >&2 && rm "$folder.unfinished"
}

install_componentize_py() {
    python3 -m venv "$1" && "$1/bin/python" -m pip install --quiet --disable-pip-version-check componentize-py==0.25.1
}

need_language_tools() {
    need_tool go go-1.26 go-nocgo=1.26
    need_tool node nodejs-22 nodejs=22
    need_tool python3 python-3.13 python=3.13 pip
    need_tool make make-4 make=4
    need_tool zig zig-0.15 zig=0.15.2
    pinned_tool linters-1 ruff ruff=0.16 mypy=2.3 cppcheck=2.20
    pinned_tool linters-1 mypy
    pinned_tool linters-1 cppcheck
    install_once componentize-py-0.25.1 install_componentize_py
    export PATH=$PATH:$cache/componentize-py-0.25.1/bin
    install_once js-linters-1 npm install --silent --no-audit --no-fund --ignore-scripts \
        eslint@10.17.0 @eslint/js@10.0.1 typescript@5.9.3 --prefix
}
