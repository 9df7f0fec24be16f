# shellcheck shell=sh
# Added by Paddock. Many an /etc/profile replaces PATH with a stock list. This brings back the PATH that the shell
# was started with, and keeps whatever else the profile has added.
paddock_path=$({ tr '\0\n' '\n ' <"/proc/$$/environ" | sed -n 's/^PATH=//p'; } 2>/dev/null)
case ":$PATH:" in
*":${paddock_path:-$PATH}:"*) ;;
*)
    paddock_rest=$PATH: paddock_added=
    while [ -n "$paddock_rest" ]; do
        case ":$paddock_path:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/games:/usr/games:" in
        *":${paddock_rest%%:*}:"*) ;;
        *) paddock_added=$paddock_added${paddock_rest%%:*}: ;;
        esac
        paddock_rest=${paddock_rest#*:}
    done
    # The rest of the profile needs the basic tools.
    case ":$paddock_path:" in
    *:/usr/bin:* | *:/bin:*) PATH=$paddock_added$paddock_path ;;
    *) PATH=$paddock_path:$PATH ;;
    esac
    ;;
esac
unset paddock_path paddock_rest paddock_added
