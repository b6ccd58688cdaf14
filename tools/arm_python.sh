#!/bin/bash
# Usage: tools/arm_python.sh FOLDER REQUIREMENT...
# Makes FOLDER/bin/python, a CPython for 64-bit Arm that runs under qemu and has those wheels. QEMU_CPU picks its CPU.
# It needs Debian 12 on x86-64, and writes nothing outside FOLDER.
set -euo pipefail

mkdir -p "$1"
folder=$(realpath "$1")
shift
version=3.11
root=$folder/root
downloads=$folder/apt

# apt with the system's sources but a state of its own, in which nothing is installed yet.
fetch() {
    apt-get --quiet=2 --option Dir::State="$downloads" --option Dir::State::status=/dev/null \
        --option Dir::Cache="$downloads" --option Debug::NoLocking=true --option APT::Sandbox::User="$(id -un)" \
        --option APT::Architecture=arm64 --option APT::Architectures=arm64,amd64 "$@"
}

rm -rf "$root" "$downloads"
mkdir -p "$folder/bin" "$root" "$downloads"/{lists,archives}/partial
fetch update
fetch install --download-only --no-install-recommends "python$version" libstdc++6
(cd "$downloads/archives" && fetch download qemu-user-static:amd64)
for package in "$downloads"/archives/*.deb; do
    dpkg-deb --extract "$package" "$root"
done
rm -r "$downloads"
find "$root/usr/bin" -name 'qemu-*' ! -name qemu-aarch64-static -delete

"${PYTHON:-python3}" -m pip install --quiet --no-warn-conflicts --target "$root/usr/lib/python3/dist-packages" \
    --only-binary :all: --python-version $version --platform manylinux2014_aarch64 --platform manylinux_2_28_aarch64 "$@"

# With -0 this script is sys.executable, so that child processes are emulated too.
# It is in bin/ because Python adopts a pyvenv.cfg one folder up, and FOLDER may lie in a virtual environment.
cat > "$folder/bin/python" <<END
#!/bin/sh
export PYTHONHOME="$root/usr" QEMU_CPU="\${QEMU_CPU:-neoverse-n1}"
exec "$root/usr/bin/qemu-aarch64-static" -L "$root" -0 "$folder/bin/python" "$root/usr/bin/python$version" "\$@"
END
chmod +x "$folder/bin/python"
