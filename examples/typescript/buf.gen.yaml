# Run `npm ci` and then `buf generate` in this folder.
version: v2
clean: true
inputs:
  - directory: ../..
    paths: [../../protos/rankband/v1]
plugins:
  - local: node_modules/.bin/protoc-gen-ts_proto
    out: gen
    strategy: all
    # A score has 64 bits, and a number only 53.
    opt: [outputServices=grpc-js, forceLong=bigint, importSuffix=.js, esModuleInterop=true]
