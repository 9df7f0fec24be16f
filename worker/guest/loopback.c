#include "worker/guest/loopback.h"

#include "paddock/base/memory.h"
#include "paddock/protocol/guest.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's headers must come after the C library's. */
#include <linux/capability.h>
#include <linux/netfilter/nf_nat.h>
#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/rtnetlink.h>

#define SECOND_IPV6 "fd00::11"
#define TABLE_ROOM (2 * KIB) /* for five rules */

static enum capture captured_by;

/* With no address but 127.0.0.1, glibc refuses an IPv4 lookup that has AI_ADDRCONFIG. With a second one in
 * that family alone, it hides ::1 from such lookups. So each family gets one, if the kernel has that family.
 */
static void offer_address(int family, const char *text)
{
    unsigned size = family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    struct request {
        struct nlmsghdr head;
        struct ifaddrmsg about;
        struct rtattr attribute;
        struct in6_addr address;
    } request = {.head = {.nlmsg_len = offsetof(struct request, address) + size,
                          .nlmsg_type = RTM_NEWADDR,
                          .nlmsg_flags = NLM_F_REQUEST | NLM_F_CREATE},
                 .about = {.ifa_family = family,
                           .ifa_prefixlen = size * 8,
                           .ifa_flags = IFA_F_NODAD,
                           .ifa_scope = RT_SCOPE_HOST,
                           .ifa_index = if_nametoindex("lo")},
                 .attribute = {.rta_len = RTA_LENGTH(size), .rta_type = IFA_LOCAL}};
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd >= 0 && inet_pton(family, text, &request.address) == 1)
        send(fd, &request, request.head.nlmsg_len, 0);
}

static void add_rule(struct ipt_replace *table, struct ipt_ip match, const char *action, const void *data,
                     size_t size)
{
    struct xt_entry_target target = {.u.user.target_size = sizeof target + XT_ALIGN(size)};
    struct ipt_entry entry = {
        .ip = match, .target_offset = sizeof entry, .next_offset = sizeof entry + target.u.user.target_size};
    snprintf(target.u.user.name, sizeof target.u.user.name, "%s", action);
    char *end = (char *)table + sizeof *table + table->size;
    memcpy(mempcpy(mempcpy(end, &entry, sizeof entry), &target, sizeof target), data, size);
    table->size += entry.next_offset;
    table->num_entries++;
}

/* iptables -t nat -A OUTPUT -p tcp -d 127.128.0.0/9 -j REDIRECT --to-ports 3128 */
static int redirect_stand_ins(void)
{
    static const int hooks[] = {NF_INET_PRE_ROUTING, NF_INET_LOCAL_IN, NF_INET_LOCAL_OUT,
                                NF_INET_POST_ROUTING};
    const int accept = -NF_ACCEPT - 1;
    struct ipt_ip stand_ins = {.dst.s_addr = htonl(GUEST_STAND_INS),
                               .dmsk.s_addr = htonl(GUEST_STAND_IN_MASK),
                               .proto = IPPROTO_TCP};
    struct nf_nat_ipv4_multi_range_compat proxy = {.rangesize = 1,
                                                   .range = {{.flags = NF_NAT_RANGE_PROTO_SPECIFIED,
                                                              .min.all = htons(GUEST_PROXY_PORT),
                                                              .max.all = htons(GUEST_PROXY_PORT)}}};

    AUTO_FREE struct ipt_replace *table = xcalloc(TABLE_ROOM);
    snprintf(table->name, sizeof table->name, "nat");
    for (size_t i = 0; i < COUNT(hooks); i++) {
        table->valid_hooks |= 1U << hooks[i];
        table->hook_entry[hooks[i]] = table->size;
        if (hooks[i] == NF_INET_LOCAL_OUT)
            add_rule(table, stand_ins, "REDIRECT", &proxy, sizeof proxy);
        table->underflow[hooks[i]] = table->size;
        add_rule(table, (struct ipt_ip){0}, XT_STANDARD_TARGET, &accept, sizeof accept);
    }
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_ICMP);
    return fd < 0 ? -1 : setsockopt(fd, SOL_IP, IPT_SO_SET_REPLACE, table, sizeof *table + table->size);
}

static int drop_capabilities(void)
{
    const uint32_t dropped = 1U << CAP_NET_ADMIN | 1U << CAP_NET_RAW;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];
    if (syscall(SYS_capget, &header, sets))
        return -1;
    sets[0].effective &= ~dropped;
    sets[0].permitted &= ~dropped;
    return (int)syscall(SYS_capset, &header, sets);
}

int loopback_open(enum capture capture, int listener, struct error *err)
{
    captured_by = capture;
    offer_address(AF_INET, GUEST_RESOLVER);
    offer_address(AF_INET6, SECOND_IPV6);
    if (capture == CAPTURE_TPROXY && setsockopt(listener, SOL_IP, IP_TRANSPARENT, &(int){1}, sizeof(int)))
        return fail_errno(err, "make the proxy's listener transparent");
    if (capture == CAPTURE_REDIRECT && redirect_stand_ins())
        return fail_errno(err, "redirect stand-in addresses");
    return drop_capabilities() ? fail_errno(err, "drop a capability") : 0;
}

struct sockaddr_in loopback_destination(int fd)
{
    struct sockaddr_in address = {0};
    socklen_t size = sizeof address;
    if (captured_by != CAPTURE_REDIRECT || getsockopt(fd, SOL_IP, SO_ORIGINAL_DST, &address, &size))
        getsockname(fd, (struct sockaddr *)&address, &size);
    return address;
}
