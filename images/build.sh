#!/bin/bash
# The Dockerfile's two build steps. `dependencies` fills /opt; `package` puts wattbench alone in /out, to be laid over
# /opt, so that a change to the code rebuilds one small layer.
set -euo pipefail

runtime=/opt/wattbench
operator=/opt/operator
version=3.12
packages=lib/python$version/site-packages
# Only the operator and the command line import these, so benchmark pods need not copy them. A contract in
# pyproject.toml keeps the runner from importing them.
not_in_runtime=(aiohttp highspy jinja2 kopf matplotlib pandas rich typer)

export SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt CONDA_OVERRIDE_GLIBC=2.28 MAMBA_ROOT_PREFIX=/tmp/mamba
export UV_NO_CACHE=1 UV_LINK_MODE=copy PYTHONDONTWRITEBYTECODE=1 PATH=/build/bin:$PATH

install() {
  uv pip install --quiet --python-platform "$(uname -m)-manylinux_2_28" --constraints constraints.txt "$@"
}

# Pods cannot write bytecode, and copying the runtime changes the times that ordinary bytecode is checked against.
compile() {
  $runtime/bin/python -m compileall -q -f -j 0 --invalidation-mode unchecked-hash "$@"
}

trim_runtime() (
  cd $runtime
  rm -rf conda-meta include man share/{doc,info,man,terminfo} sbin compiler_compat ./*-conda*-linux-gnu
  rm -rf lib/{cmake,pkgconfig,terminfo} lib/{tcl,tk,itcl,tdbc,thread,sqlite3}* lib/lib{tcl,tk,python3}*
  rm -rf lib/python$version/{config-*,ensurepip,idlelib,lib2to3,pydoc_data,test,tkinter,turtledemo}
  rm -rf $packages/{pip,setuptools,wheel}{,-*} $packages/{_distutils_hack,distutils-precedence.pth,pkg_resources}
  rm -rf $packages/pyarrow/{include,includes,src} $packages/pyarrow/*flight*
  rm $packages/pyarrow/libarrow_python*.so{,.*.*.*} # copies of the files that are loaded
  rm $packages/PIL/_avif.*.so $packages/pillow.libs/libavif-*
  find bin -mindepth 1 ! -name python ! -name python3 ! -name "python$version" -delete
  find . -type d \( -name tests -o -name __pycache__ \) -prune -exec rm -rf {} +
  find . -type f \( -name '*.a' -o -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi' -o -name '*.pyi' \) -delete
  # conda-forge ships these with debugging symbols, which are most of their size.
  find bin lib -path "$packages" -prune -o -type f -size +64k \( -name '*.so*' -o -name "python$version" \) -print0 |
    xargs -0 /build/bin/*-strip --strip-debug
  /build/bin/*-strip --strip-debug $packages/{httptools/parser,uvloop,yaml}/*.so
  # Arrow's clients of object stores are optional, so a benchmark pod may have links that lead nowhere.
  mkdir $operator/stores
  mv $packages/pyarrow/{_{azure,gcs,s3}fs.*.so,libarrow_{azure,gcs,s3}.so.*} $operator/stores
  ln -s $operator/stores/* $packages/pyarrow
)

dependencies() {
  local subdir=64
  [ "$(uname -m)" = x86_64 ] || subdir=$(uname -m)
  micromamba create -q -y -p /build -c conda-forge uv "binutils_impl_linux-$subdir"
  micromamba create -q -y -p $runtime -c conda-forge --always-copy --no-pyc python=$version libstdcxx

  printf '%s\n' "${not_in_runtime[@]}" >/tmp/excluded
  install --python $runtime/bin/python --requirements pyproject.toml --excludes /tmp/excluded
  # Wheels expect the system's C++ library and zlib, which a vendor's image may lack or have too old.
  cat >$runtime/$packages/wattbench-libraries.pth <<PTH
import ctypes; [ctypes.CDLL("$runtime/lib/" + name) for name in ("libgcc_s.so.1", "libstdc++.so.6", "libz.so.1")]
PTH

  uv venv --quiet --system-site-packages --python $runtime/bin/python $operator
  uv pip list --quiet --python $runtime/bin/python --format freeze | sed 's/==.*//' >/tmp/excluded
  install --python $operator/bin/python --requirements pyproject.toml --excludes /tmp/excluded
  find $operator -type d -name tests -prune -exec rm -rf {} +

  trim_runtime
  compile $runtime/lib $operator/lib
  rm -rf $MAMBA_ROOT_PREFIX
}

package() {
  install --python $operator/bin/python --no-deps --target /out/wattbench/$packages .
  mkdir -p /out/operator
  mv /out/wattbench/$packages/bin /out/operator/bin
  compile -s /out -p /opt /out/wattbench
  $operator/bin/python -I -c 'import kopf, numpy, pyarrow.parquet, ssl, uvloop; from pyarrow.fs import S3FileSystem'
  $runtime/bin/python -I -c 'import pyarrow.compute, PIL.JpegImagePlugin; from huggingface_hub import HfApi'
}

"$1"
