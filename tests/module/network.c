// SPDX-License-Identifier: GPL-2.0
/* A network device whose poll function has a known length, and receives packets that nothing wants. */

#include <linux/etherdevice.h>
#include <linux/ethtool.h>
#include <linux/netdevice.h>

#include "irq_lab.h"

static struct net_device *device;
static struct napi_struct napi;
static atomic_t waiting, sent;

static void receive(void)
{
	struct sk_buff *packet = napi_alloc_skb(&napi, ETH_ZLEN);
	struct ethhdr *header;

	if (!packet)
		return;
	header = skb_put_zero(packet, ETH_ZLEN);
	header->h_proto = htons(ETH_P_802_EX1);
	packet->protocol = eth_type_trans(packet, napi.dev);
	napi_gro_receive(&napi, packet);
}

/* Like many drivers, it returns work that is no received packet: here, what was sent. */
static int lab_poll(struct napi_struct *unused, int budget)
{
	int cleaned = min(atomic_read(&sent), budget);
	int packets = min(atomic_read(&waiting), budget - cleaned);
	int turn;

	lab_perform(LAB_POLL);
	for (turn = 0; turn < packets; turn++)
		receive();
	atomic_sub(cleaned, &sent);
	atomic_sub(packets, &waiting);
	if (cleaned + packets < budget)
		napi_complete_done(&napi, cleaned + packets);
	return cleaned + packets;
}

void lab_schedule_poll(void)
{
	atomic_add(lab_routines[LAB_POLL].sent, &sent);
	atomic_add(lab_routines[LAB_POLL].packets, &waiting);
	napi_schedule(&napi);
}

/* Waits for the thread to sleep too, if there is one, so that the next interrupt wakes it. */
int lab_await_poll(void)
{
	unsigned long deadline = jiffies + 30 * HZ;
	int error = 0;

	while (!error && test_bit(NAPI_STATE_SCHED, &napi.state))
		error = lab_pause_until(deadline);
#if LINUX_VERSION_CODE >= KERNEL_VERSION(5, 12, 0)
	while (!error && !lab_is_waiting(napi.thread))
		error = lab_pause_until(deadline);
#endif
	return error;
}

static u32 rx_usecs = 48, is_adaptive = 1;

#if LINUX_VERSION_CODE < KERNEL_VERSION(5, 15, 0)
#define COALESCE_EXTRAS
#else
#define COALESCE_EXTRAS , struct kernel_ethtool_coalesce *more, struct netlink_ext_ack *ack
#endif

static int get_coalesce(struct net_device *unused, struct ethtool_coalesce *values COALESCE_EXTRAS)
{
	values->rx_coalesce_usecs = rx_usecs;
	values->use_adaptive_rx_coalesce = is_adaptive;
	return 0;
}

/* Like real drivers, it rounds the delay, and refuses a new one while it adapts. */
static int set_coalesce(struct net_device *unused, struct ethtool_coalesce *values COALESCE_EXTRAS)
{
	if (values->use_adaptive_rx_coalesce && values->rx_coalesce_usecs != rx_usecs)
		return -EINVAL;
	rx_usecs = values->rx_coalesce_usecs & ~1;
	is_adaptive = values->use_adaptive_rx_coalesce;
	return 0;
}

static const struct ethtool_ops coalescing = {
	.supported_coalesce_params = ETHTOOL_COALESCE_RX_USECS | ETHTOOL_COALESCE_USE_ADAPTIVE_RX,
	.get_coalesce = get_coalesce,
	.set_coalesce = set_coalesce,
};

/* The device is never up, so it is never asked to send. */
static const struct net_device_ops no_operations;

int lab_network_add(void)
{
	struct net_device *new;
	int error;

	if (device)
		return 0;
	new = alloc_netdev(0, "labnet", NET_NAME_PREDICTABLE, ether_setup);
	if (!new)
		return -ENOMEM;
	new->netdev_ops = &no_operations;
	new->ethtool_ops = &coalescing;
	error = register_netdev(new);
	if (error) {
		free_netdev(new);
		return error;
	}
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 1, 0)
	netif_napi_add(new, &napi, lab_poll, NAPI_POLL_WEIGHT);
#else
	netif_napi_add(new, &napi, lab_poll);
#endif
	napi_enable(&napi);
	device = new;
	return 0;
}

void lab_network_exit(void)
{
	if (!device)
		return;
	napi_disable(&napi);
	netif_napi_del(&napi);
	unregister_netdev(device);
	free_netdev(device);
}
