#!/usr/bin/env bash
# Configures Vault for the UnlockNode "main" and creates its initial Secret.
# Requires VAULT_ADDR, an admin VAULT_TOKEN, the transit secrets engine and the
# approle auth method. Arguments are passed to kubectl.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

vault write -f transit/keys/main >/dev/null
for role in unlocker rotator; do
  vault policy write "$role" "$role.hcl"
  vault write "auth/approle/role/$role" token_policies="$role" token_no_default_policy=true token_ttl=20m
done

vault write -f -field=secret_id auth/approle/role/rotator/secret-id |
  kubectl "$@" create secret generic main-rotator \
    --from-file=secret-id=/dev/stdin \
    --from-literal=role-id="$(vault read -field=role_id auth/approle/role/rotator/role-id)" \
    --from-literal=address="$VAULT_ADDR" \
    --from-literal=unlocker=unlocker \
    --from-literal=rotator=rotator \
    --from-literal=key-path=transit/keys/main
