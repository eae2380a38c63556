#!/usr/bin/env bash
# Submit through the HTTP API with curl and jq, and wait for the end.
#
#     SLURMROLL_API_URL=https://HOST:8080 SLURMROLL_API_TOKEN=... ./submit.sh CLUSTER CONFIG ID
#
# The same ID again is the same update, so it is safe to run twice.
set -euo pipefail
cluster=$1 config=$2 id=$3

call() {
    local path=$1 reply
    shift
    # The token goes through a file, since other users can read a command line.
    if ! reply=$(curl --silent --show-error --fail-with-body "$@" "$SLURMROLL_API_URL$path" \
        --header @<(echo "Authorization: Bearer $SLURMROLL_API_TOKEN")); then
        echo "$reply" >&2
        exit 2
    fi
    printf '%s\n' "$reply"
}

status=$(
    jq --null-input --arg cluster "$cluster" --arg id "$id" --rawfile config "$config" \
        '{$cluster, $id, $config}' |
        call /v1/updates --header 'Content-Type: application/json' --data-binary @-
)
while [[ $(jq .finished_at <<<"$status") == null ]]; do
    sleep 1
    status=$(call "/v1/updates/$id")
done

jq --raw-output '"\(.state) \(.outcome)", .error.message // empty' <<<"$status"
[[ $(jq --raw-output .state <<<"$status") == succeeded ]]
