# From the repository's root: docker build -f ops/Dockerfile -t wiremark .
# One image serves every role. PyTorch's wheel brings its own CUDA libraries.
FROM python:3.11-slim-bookworm

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1
WORKDIR /src

# The dependencies come first, so that a change of the code doesn't install them again.
COPY pyproject.toml ops/constraints.txt ./
RUN python -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
open('requirements.txt', 'w').write('\n'.join(p['dependencies'] + p['optional-dependencies']['s3']))" \
    && pip install --constraint constraints.txt --requirement requirements.txt

COPY . .
RUN pip install --no-deps . \
    && useradd --system --uid 10001 --user-group --home-dir /var/lib/wiremark wiremark \
    && install -d -o wiremark -g wiremark /var/lib/wiremark /var/cache/wiremark

USER 10001:10001
WORKDIR /var/lib/wiremark
ENV WIREMARK_HOME=/var/lib/wiremark XDG_CACHE_HOME=/var/cache/wiremark
VOLUME ["/var/lib/wiremark", "/var/cache/wiremark"]
EXPOSE 8000
ENTRYPOINT ["wiremark"]
CMD ["serve", "--host", "0.0.0.0"]
