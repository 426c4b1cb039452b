#!/usr/bin/env bash
# Installs the runtime outside the checkout, and builds a copy of examples/edge against it: with
# CMake and the static library, and with pkg-config and the shared one. Keeps the first program.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

cmake --install "$root/build" --prefix installed > /dev/null
cp -r "$root/examples/edge" .
CC=clang-22 cmake -G Ninja -S edge -B static -DCMAKE_BUILD_TYPE=Release \
  -DCMAKE_PREFIX_PATH="$folder/installed" > /dev/null
ninja -C static
export PKG_CONFIG_PATH=$folder/installed/lib/pkgconfig
clang-22 -std=c99 edge/classify.c $(pkg-config --cflags --libs pliant) -lm -o shared
clang++-22 -std=c++20 -Wall -Werror -fsyntax-only $(pkg-config --cflags pliant) -x c++ - \
  <<< '#include <pliant/pliant.hpp>'

# A model that sums each colour of an image, beside 997 zeros.
cat > model.ir <<'END'
func @main(%image: u8[h, w, 3]) {
  %zero = constant f32 0
  %real = convert %image f32
  %sums = reduce %real, %zero axes=[0, 1] add
  %all = pad %sums, %zero low=[0] high=[997]
  return %all
}
END
"$root/build/pliant" compile model.ir -o model.pliant
seq 0 999 > labels.txt
printf 'P6 2 1 255\n\1\3\2\1\3\2' > image.ppm
for program in static/classify ./shared; do
  LD_LIBRARY_PATH=installed/lib $program model.pliant labels.txt image.ppm | grep -x '  600.00%  1'
done
install -D static/classify "$root/build-package/classify"
