version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
  ignore:
    # Its names are fixed by gRPC.
    - proto/grpc
  except:
    # Google's AIPs have standard methods return the resource itself.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
  ignore_only:
    # Three calls name a peer and nothing else.
    RPC_REQUEST_STANDARD_NAME: [proto/mutant/v1/key_service.proto]
