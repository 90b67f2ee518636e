# The default image, where a registry can be reached. sandboxd-image builds it.
ARG BASE=debian:bookworm-slim
FROM $BASE
ENV LANG=C.UTF-8
COPY packages finish.sh /tmp/recipe/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs -a /tmp/recipe/packages \
        apt-get install --yes --no-install-recommends \
    && sh /tmp/recipe/finish.sh \
    && rm -r /tmp/recipe
CMD ["bash"]
