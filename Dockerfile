FROM python:3.11-slim-bookworm AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
# --build-arg EXTRA=ta adds TA-Lib and pandas, and EXTRA=pools what reads on-chain pools.
ARG EXTRA=""
COPY requirements.txt requirements-ta.txt requirements-pools.txt ./
RUN python -m venv /opt/livebot && /opt/livebot/bin/pip install --require-hashes -r requirements.txt ${EXTRA:+-r "requirements-$EXTRA.txt"}
COPY pyproject.toml README.md ./
COPY livebot livebot
COPY ports ports
RUN /opt/livebot/bin/pip install --no-deps . && /opt/livebot/bin/pip check

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin livebot \
    && install -d -o livebot -g livebot -m 0700 /var/lib/livebot
COPY --from=build /opt/livebot /opt/livebot
ENV PATH=/opt/livebot/bin:$PATH
USER 10001:10001
WORKDIR /var/lib/livebot
VOLUME /var/lib/livebot
HEALTHCHECK --interval=30s --timeout=10s --start-period=5m CMD ["livebot", "health", "/etc/livebot/config.json"]
ENTRYPOINT ["livebot"]
CMD ["run", "/etc/livebot/config.json"]
