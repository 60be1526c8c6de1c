# The first init container of every pod in a sandbox. It fetches the pod's data, and then proves the
# seal against the run's own canary. Nothing else in the pod starts unless it succeeds.
set -o pipefail

end() { echo "$2" | tee /dev/termination-log; exit "$1"; }
reaches() { nc -w 2 "$1" "$2" -e true 2>/dev/null; }
await() {
  deadline=$(($(date +%s) + 120))
  until reaches "$1" "$2"; do
    [ "$(date +%s)" -lt $deadline ] || end 1 "the sandbox's name server does not answer"
    sleep 0.1
  done
}
end_if_policies_hold() { if [ -z "$OPENED" ] && ! reaches "$CANARY" 54; then end 0 policies; fi; }
refuse() { # some networks apply policies only a few seconds after a pod has started
  for _ in 1 2 3 4 5 6 7 8; do sleep 1; end_if_policies_hold; done
  end 3 "$1"
}

# Answers are sent from the pod's own address, and a new connection has none yet when it is routed.
# So these rules leave probes and the load alone, and stop all that the pod itself begins.
close_routes() {
  for family in 4 6; do
    for own in $(ip -$family -o address | awk '{ sub("/.*", "", $4); print $4 }'); do
      ip -$family rule add pref 100 from "$own" lookup main
    done
    ip -$family rule add pref 102 type unreachable
  done
  for address in $REACHABLE; do
    case $address in *:*) family=6 ;; *) family=4 ;; esac
    ip -$family rule add pref 101 to "$address" lookup main
  done
}
open_routes() {
  for family in 4 6; do while ip -$family rule del pref 102; do :; done; done
}

await "$HUB" 53
for seed in $SEEDS; do # each is HOW:VOLUME:FILE, with a further FILE for each pod of a StatefulSet
  set -- $(echo "$seed" | tr : ' ')
  how=$1 folder=/seeded/$2
  shift 2
  [ $# = 1 ] || shift $((${HOSTNAME##*-} % $#))
  case $HUB in *:*) url="http://[$HUB]" ;; *) url=http://$HUB ;; esac
  url=$url:8080/$TOKEN/$1
  if [ "$how" = fetch ]; then
    wget -Y off -qO "$folder/seed" "$url" && chmod 644 "$folder/seed"
  else
    wget -Y off -qO- "$url" | tar -xf - --numeric-owner -C "$folder"
  fi || end 1 "cannot fetch $1 from the sandbox's store"
  # Unless it is root or the application's own user, it cannot give the files to their owner.
  [ -z "$OPEN_FILES" ] || chmod -R a+rwX "$folder" 2>/dev/null
done
[ -n "$CANARY" ] || end 0 open

# The canary's port 53 is allowed, and shows that a connection could be made if nothing stopped it.
open_routes 2>/dev/null
await "$CANARY" 53
! reaches "$CANARY_NAME" 53 || end 3 "its pods can look up the cluster's names in spite of their own name server"
end_if_policies_hold
[ -z "$NEEDS_POLICIES" ] || refuse "$NEEDS_POLICIES"

# Where the kernel turns a Service's address into a pod's before routing, the rules cut off too much.
close_routes 2>/dev/null
if ! reaches "$CANARY" 53 && reaches "$HUB" 53; then end 0 routes; fi
open_routes 2>/dev/null
[ -z "$NEEDS_ADDRESSES" ] || refuse "$NEEDS_ADDRESSES"
end 0 names
