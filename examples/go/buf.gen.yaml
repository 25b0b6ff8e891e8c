# Run `buf generate` in this folder. The plugins' versions are those of go.mod.
version: v2
clean: true
inputs:
  - directory: ../..
    paths: [../../protos/rankband/v1]
managed:
  enabled: true
  override:
    # Your module's path, and then the `out` folder.
    - file_option: go_package_prefix
      value: example.com/game/gen
plugins:
  - local: [go, tool, protoc-gen-go]
    out: gen
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-go-grpc]
    out: gen
    opt: paths=source_relative
