path "transit/encrypt/main" { capabilities = ["update"] }
path "transit/decrypt/main" { capabilities = ["update"] }
path "auth/token/revoke-self" { capabilities = ["update"] }
