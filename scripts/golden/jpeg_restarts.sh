#!/bin/bash
# Writes engine/picture/testdata/restart with libjpeg's cjpeg and jpegtran, and Pillow.
# jpegtran is lossless, so the files in one directory have the same coefficients.
set -euo pipefail
cd "$(dirname "$0")/../../engine/picture/testdata"

# 53 x 37 pixels leave partial MCUs on both axes. The flat half gives end-of-band runs.
write_source() {
  "${SKETCHLAB_PYTHON:-python3}" -c '
import sys
from PIL import Image
image = Image.open("noise.png").convert("RGB")
image.paste((200, 30, 90), (0, 16, 53, 32))
image.save(sys.stdout.buffer, "PPM")'
}

separate_dc='0: 0 0 0 1; 1 2: 0 0 0 1; 0: 1 63 0 1; 1: 1 63 0 0; 2: 1 63 0 0; 0: 0 0 1 0; 1 2: 0 0 1 0; 0: 1 63 1 0;'
for sampling in 2x2 2x1; do
  directory=restart/$sampling
  baseline=$directory/baseline.jpeg
  mkdir -p $directory
  write_source | cjpeg -quality 50 -sample $sampling >$baseline
  jpegtran -progressive -restart 1 $baseline >$directory/every-row.jpg
  jpegtran -progressive -restart 3B $baseline >$directory/three-blocks.jpg
  jpegtran -scans <(echo "$separate_dc") -restart 2B $baseline >$directory/separate-dc.jpg
  jpegtran -scans <(echo '0; 1; 2;') -restart 5B $baseline >$directory/sequential.jpg
done
