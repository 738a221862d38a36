path "transit/keys/main" { capabilities = ["read"] }
path "transit/keys/main/rotate" { capabilities = ["update"] }
path "transit/keys/main/config" {
  capabilities       = ["update"]
  allowed_parameters = { min_decryption_version = [] }
}

path "auth/approle/role/unlocker/role-id" { capabilities = ["read"] }
path "auth/approle/role/unlocker/secret-id" { capabilities = ["update", "list"] }
path "auth/approle/role/unlocker/secret-id-accessor/*" { capabilities = ["update"] }

path "auth/approle/role/rotator/role-id" { capabilities = ["read"] }
path "auth/approle/role/rotator/secret-id" { capabilities = ["update", "list"] }
path "auth/approle/role/rotator/secret-id/lookup" { capabilities = ["update"] }
path "auth/approle/role/rotator/secret-id-accessor/*" { capabilities = ["update"] }

path "auth/token/revoke-self" { capabilities = ["update"] }
