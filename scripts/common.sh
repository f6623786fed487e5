# shellcheck shell=bash
# Shared by the scripts, which source it from the repository's root.

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")

enabled_services() {
  find /etc/systemd/system -path '*.wants/*' 2>/dev/null | sort || true
}

# need PROGRAM [PACKAGE]: installs the Debian package unless the program is on PATH. The tests start their own servers,
# so any service that the package brings is stopped and disabled.
need() {
  command -v "$1" >/dev/null && return
  local as_root=() before link
  before=$(enabled_services)
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -q >&2
  "${as_root[@]}" apt-get install -qy --no-install-recommends "${2:-$1}" >&2
  for link in $(comm -13 <(echo "$before") <(enabled_services)); do
    [[ ! -d /run/systemd/system ]] || "${as_root[@]}" systemctl stop "${link##*/}"
    [[ ! -x /etc/init.d/$(basename "$link" .service) ]] || "${as_root[@]}" update-rc.d "$(basename "$link" .service)" disable >&2
    "${as_root[@]}" rm -f "$link"
  done
}

# npm_install FOLDER: installs the packages that its lock file pins, unless they are already there.
npm_install() {
  if ! command -v npm >/dev/null; then
    echo "npm is missing: install Node.js 20 or later, which the tests and the demo need" >&2
    exit 1
  fi
  cmp -s "$1/package-lock.json" "$1/node_modules/.installed-lock.json" && return
  (cd "$1" && npm ci)
  cp "$1/package-lock.json" "$1/node_modules/.installed-lock.json"
}

# pip_install REQUIREMENTS FOLDER: installs the packages that the file pins, unless they are already there.
pip_install() {
  if ! python3 -m pip --version >/dev/null 2>&1; then
    echo "pip is missing: install Python 3.11 or later with pip, which the tests and benchmarks need" >&2
    exit 1
  fi
  local wanted
  wanted=$(python3 --version && cat "$1")
  [[ $wanted == "$(cat "$2/.installed" 2>/dev/null)" ]] && return
  rm -rf "$2"
  python3 -m pip install --quiet --no-deps --target "$2" --requirement "$1"
  echo "$wanted" >"$2/.installed"
}

# Exports BACKSTOP as an absolute path: the binary that it already names, or else a new build with every optimisation.
find_backstop() {
  if [[ -z ${BACKSTOP:-} ]]; then
    cargo build --profile dist --locked
    BACKSTOP=$target/dist/backstop
  fi
  BACKSTOP=$(realpath -e "$(command -v "$BACKSTOP" || echo "$BACKSTOP")")
  export BACKSTOP
}
