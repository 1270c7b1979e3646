version: v2
lint:
  use: [STANDARD, COMMENTS]
  # Google's API guidelines have the standard methods return the resource itself.
  except: [RPC_REQUEST_RESPONSE_UNIQUE, RPC_RESPONSE_STANDARD_NAME]
breaking:
  use: [FILE]
