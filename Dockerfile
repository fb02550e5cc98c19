# docker build --target agent, or --target hub
ARG BASE=node:24-bookworm-slim

FROM ${BASE} AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts && chmod +x dist/cli/main.js

FROM ${BASE} AS tools
ARG HELM_VERSION=4.2.0
ARG KUSTOMIZE_VERSION=5.8.1
ARG SOPS_VERSION=3.13.1
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl
WORKDIR /tools
RUN set -eu; arch=$(dpkg --print-architecture); file=helm-v${HELM_VERSION}-linux-${arch}.tar.gz; \
    curl -fsSL --remote-name-all "https://get.helm.sh/${file}" "https://get.helm.sh/${file}.sha256sum"; \
    sha256sum --check --strict "${file}.sha256sum"; \
    tar -xzf "${file}" --no-same-owner --strip-components=1 "linux-${arch}/helm"
RUN set -eu; file=kustomize_v${KUSTOMIZE_VERSION}_linux_$(dpkg --print-architecture).tar.gz; \
    release=https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize%2Fv${KUSTOMIZE_VERSION}; \
    curl -fsSL --remote-name-all "${release}/${file}" "${release}/checksums.txt"; \
    sha256sum --check --strict --ignore-missing checksums.txt; \
    tar -xzf "${file}" --no-same-owner kustomize
RUN set -eu; file=sops-v${SOPS_VERSION}.linux.$(dpkg --print-architecture); \
    release=https://github.com/getsops/sops/releases/download/v${SOPS_VERSION}; \
    curl -fsSL --remote-name-all "${release}/${file}" "${release}/sops-v${SOPS_VERSION}.checksums.txt"; \
    sha256sum --check --strict --ignore-missing "sops-v${SOPS_VERSION}.checksums.txt"; \
    install -m 755 "${file}" sops

FROM ${BASE} AS runtime
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
RUN ln -s /app/dist/cli/main.js /usr/local/bin/gitmada
ENV NODE_ENV=production
USER 1000:1000
ENTRYPOINT ["gitmada"]

FROM runtime AS hub
# Node has its own certificate authorities, and Helm and sops have none.
COPY --from=tools /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=tools /tools/helm /tools/kustomize /tools/sops /usr/local/bin/
CMD ["hub"]

FROM runtime AS agent
CMD ["agent"]
