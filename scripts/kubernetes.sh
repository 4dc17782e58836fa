# shellcheck shell=bash
# Builds the releases of Kubernetes that conda-forge lacks, from the Go module.
: "${cache:?scripts/conda.sh must be sourced first}" "${kubernetes_version:?scripts/tools.sh must be too}"

# use_kubernetes VERSION: puts its kube-apiserver and kube-scheduler first on PATH.
use_kubernetes() {
    local release=$1
    case $release in
    "${kubernetes_version%.*}" | "$kubernetes_version") return ;;
    1.35) release=1.35.12 ;;
    1.36) release=1.36.8 ;;
    1.37) release=1.37.3 ;;
    esac
    [[ $release =~ ^1\.[0-9]+\.[0-9]+$ ]] || die "--kubernetes takes 1.34 to 1.37, or a whole release such as 1.36.2, and not '$1'"
    need_tool go go-1.26 go-nocgo=1.26
    install_once "kubernetes-$release-built" build_kubernetes "$release" || die "Kubernetes $release could not be built"
    export PATH=$cache/kubernetes-$release-built:$PATH
}

# build_kubernetes RELEASE FOLDER
build_kubernetes() (
    local release=$1 folder=$2 manifest library
    local minor=${release#1.} version=k8s.io/component-base/version
    mkdir -p "$folder/source" && cd "$folder/source" && go mod init peer || exit

    # Kubernetes points at its libraries by path, which no one who depends on it can follow.
    manifest=$(go list -m -f '{{.GoMod}}' "k8s.io/kubernetes@v$release") || exit
    while read -r library; do
        go mod edit -replace "$library=$library@v0.$minor"
    done < <(awk '$2 == "=>" && $3 ~ /^\.\/staging/ { print $1 }' "$manifest")

    go mod edit -require "k8s.io/kubernetes@v$release" \
        -tool k8s.io/kubernetes/cmd/kube-apiserver -tool k8s.io/kubernetes/cmd/kube-scheduler &&
        CGO_ENABLED=0 go build -mod=mod -o "$folder/" \
            -ldflags "-s -w -X $version.gitVersion=v$release -X $version.gitMajor=1 -X $version.gitMinor=${minor%.*}" \
            k8s.io/kubernetes/cmd/kube-apiserver k8s.io/kubernetes/cmd/kube-scheduler
)
