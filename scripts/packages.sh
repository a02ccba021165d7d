# Sourced from the repository's root.

# Installs those of the Debian packages that are missing. If it cannot, the build goes on and says
# what it lacks, since the same files may have been installed another way.
install_packages() {
  local missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" ||
    echo "warning: could not install ${missing[*]}" >&2
}

# pip, in a virtual environment of the project's own: .deps/venv.
pip_install() {
  if [[ ! -x .deps/venv/bin/pip ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv ca-certificates
    python3 -m venv .deps/venv
  fi
  .deps/venv/bin/pip install --quiet --disable-pip-version-check "$@"
}

# Prints the path of a Python that has the packages of the tests: python3, or else that of .deps/venv.
python_for_tests() {
  local python=python3 names
  names=$(grep -o '^[a-z-]*' tests/python/requirements.txt)
  if ! python3 -c 'import importlib.metadata as m, sys; list(map(m.version, sys.argv[1:]))' $names 2>/dev/null; then
    pip_install -r tests/python/requirements.txt >&2 || return
    python=.deps/venv/bin/python
  fi
  [[ -f $($python -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] || install_packages python3-dev >&2
  $python -c 'import sys; print(sys.executable)'
}
