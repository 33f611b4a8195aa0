"""Running a command as in a container: unprivileged, and with no way to make a namespace."""

# The limit is that of the new user namespace alone. The user in it then gives up its privileges.
WITHOUT_NAMESPACES = (
    *("unshare", "--map-user=1000", "--map-group=1000", "--keep-caps", "sh", "-ec"),
    "echo 0 > /proc/sys/user/max_user_namespaces; "
    'exec setpriv --inh-caps=-all --ambient-caps=-all "$@"',
    "-",
)
