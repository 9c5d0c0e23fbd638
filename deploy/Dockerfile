# docker build -f deploy/Dockerfile -t lineal:cpu .
# docker build -f deploy/Dockerfile -t lineal:cuda --build-arg DEVICE=cuda .
ARG BUILD_IMAGE=mambaorg/micromamba:2
ARG BASE_IMAGE=debian:12-slim

FROM ${BUILD_IMAGE} AS build
USER 0
ARG DEVICE=cpu
# What the trials import, from conda-forge, such as "transformers accelerate".
ARG PACKAGES=""
COPY . /source
RUN /source/deploy/install /opt/lineal "${DEVICE}" ${PACKAGES}

# CUDA's libraries are in /opt/lineal, and the container runtime brings the driver.
FROM ${BASE_IMAGE}
COPY --from=build /opt/lineal /opt/lineal
RUN useradd --uid 10001 --user-group --create-home lineal \
 && install -d -o lineal -g lineal /data
ENV PATH=/opt/lineal/bin:/usr/local/nvidia/bin:/usr/local/bin:/usr/bin:/bin \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LINEAL_HOME=/data/lineal
USER 10001:10001
WORKDIR /home/lineal
EXPOSE 7070 7171
ENTRYPOINT ["lineal"]
CMD ["--help"]
