use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use crate::namespace::Interrupts;
use crate::namespace::tests::root;
use crate::{Context, ContextId, Selector};

#[test]
fn the_queues_of_common_drivers_are_known_by_name() {
    for (name, label) in [
        ("eth0-TxRx-#", "eth0-TxRx-*"),
        ("i40e-eth0-TxRx-#", "i40e-eth0-TxRx-*"),
        ("ice-ens1f0-TxRx-#", "ice-ens1f0-TxRx-*"),
        ("eth0-Tx-Rx-#", "eth0-Tx-Rx-*"),
        ("eth0-q#-rx", "eth0-q*-rx"),
        ("eth0-fp-#", "eth0-fp-*"),
        ("eth0-#", "eth0-*"),
        ("eth0 (queue #)", "eth0 (queue *)"),
        ("eth0-ntfy-block.#", "eth0-ntfy-block.*"),
        ("gve-ntfy-blk#@pci:0000:00:04.0", "gve-ntfy-blk*@pci:0000:00:04.0"),
        ("mlx5_comp#@pci:0000:3b:00.0", "mlx5_comp*@pci:0000:3b:00.0"),
        ("mlx4-#@0000:3b:00.0", "mlx4-*@0000:3b:00.0"),
        ("mana_q#@pci:7870:00:00.0", "mana_q*@pci:7870:00:00.0"),
        ("hns3-0000:7d:00.0-TxRx-#", "hns3-0000:7d:00.0-TxRx-*"),
        ("virtio2-input.#", "virtio2-input.*"),
        ("nvme0q#", "nvme0q*"),
        ("mpt3sas0-msix#", "mpt3sas0-msix*"),
        ("qla2xxx0_qpair#", "qla2xxx0_qpair*"),
        ("lpfc:#", "lpfc:*"),
        ("megasas", "megasas"),
    ] {
        let row =
            |n: u32| format!(" {n}:  1  PCI-MSI-edge  {}\n", name.replace('#', &n.to_string()));
        let text = format!(" CPU0\n{}", (9..12).map(row).collect::<String>());
        let devices =
            Interrupts::read(root(&[("proc/interrupts", &text)]).path()).unwrap().devices();
        let found: Vec<_> = devices.iter().map(|it| (it.label(), it.queue_count())).collect();
        assert_eq!(found, [(label.to_owned(), 3)]);
    }
}

#[test]
fn what_only_looks_like_queues_is_not() {
    let text = " CPU0\n 1:  1  PCI-MSI 512000-edge  ahci\n 2:  1  PCI-MSI 1048576-edge  ahci\n\
                3:  1  IO-APIC 3-edge  i2c_designware.0\n 4:  1  IO-APIC 4-edge  i2c_designware.1\n\
                5:  1  PCI-MSI-edge  nvme0q0\n 6:  1  PCI-MSI-edge  nvme0q1\n\
                7:  1  PCI-MSI-edge  eth0-rx-0\n 8:  1  PCI-MSI-edge  eth0-tx-0\n\
                9:  1  PCI-MSIX-0000:01:00.0 0-edge  foo-0\n 10:  1  PCI-MSIX-0000:02:00.0 0-edge  foo-1\n";
    let devices = Interrupts::read(root(&[("proc/interrupts", text)]).path()).unwrap().devices();
    assert!(devices.iter().all(|device| device.queue_count() == 1), "{devices:#?}");
}

/// Lines from 1 up, and the directories and links that sysfs has for their devices.
fn server() -> TempDir {
    let handlers = [
        "mlx5_async0@pci:0000:3b:00.0",
        "mlx5_comp0@pci:0000:3b:00.0",
        "mlx5_comp1@pci:0000:3b:00.0",
        "i40e-0000:5e:00.0:misc",
        "i40e-eth1-TxRx-0",
        "eth2",
        "eth2-TxRx-0",
        "nvme0q0",
        "nvme0q1",
        "virtio1-req.0",
        "uhci_hcd:usb1, virtio2",
        "ahci[0000:00:17.0]",
        "10100000.ethernet",
    ];
    let rows = (1..).zip(handlers).map(|(irq, name)| format!(" {irq}:  0  chip  {name}\n"));
    let root = root(&[("proc/interrupts", &format!(" CPU0\n{}", rows.collect::<String>()))]);
    let sys = root.path().join("sys");
    let link = |from: &str, to: &str| {
        fs::create_dir_all(sys.join(to)).unwrap();
        fs::create_dir_all(sys.join(from).parent().unwrap()).unwrap();
        symlink(sys.join(to), sys.join(from)).unwrap();
    };
    for (entry, device, below, lines) in [
        ("class/net/eth0", "0000:00:01.0/0000:3b:00.0", "", &[1, 2, 3][..]),
        ("class/net/eth1", "0000:5e:00.0", "", &[4, 5]),
        ("class/net/eth2", "0000:5f:00.0", "", &[6, 7]),
        ("class/nvme/nvme0", "0000:60:00.0", "", &[8, 9]),
        ("block/vda", "0000:00:02.0", "/virtio1", &[10]),
        ("class/net/ens3", "0000:00:03.0", "/virtio2", &[]),
        ("block/sda", "0000:00:17.0", "/ata1/host0/target0:0:0/0:0:0:0", &[12]),
        ("class/net/lan0", "platform/10100000.ethernet", "", &[]),
    ] {
        link(&format!("{entry}/device"), &format!("devices/{device}{below}"));
        for line in lines {
            fs::create_dir_all(sys.join(format!("devices/{device}/msi_irqs/{line}"))).unwrap();
        }
    }
    link("block/nvme0n1/device", "devices/virtual/nvme-subsys0");
    link("devices/virtual/nvme-subsys0/nvme0", "class/nvme/nvme0");
    link("class/net/bond0/lower_eth0", "class/net/eth0");
    link("class/net/bond0/lower_eth1", "class/net/eth1");
    link("class/block/sda1", "block/sda/sda1");
    fs::write(sys.join("block/sda/sda1/partition"), "1\n").unwrap();
    link("block/dm-0/slaves/sda1", "block/sda/sda1");
    fs::create_dir(sys.join("class/net/lo")).unwrap();
    root
}

#[test]
fn a_device_is_selected_by_its_name() {
    let root = server();
    let interrupts = Interrupts::read(root.path()).unwrap();
    let all: Vec<ContextId> = interrupts.devices().into_iter().flat_map(|it| it.handlers).collect();
    let resolve = |item: &str| Selector::new().hardirq(item).resolve(&interrupts);
    for (item, expected) in [
        ("eth0", &[1, 2, 3][..]),
        ("eth0*", &[1, 2, 3]),
        ("0000:3b:00.0", &[1, 2, 3]),
        ("eth1", &[4, 5]),
        ("eth2", &[6, 7]),
        ("6:eth2", &[6]),
        ("eth[12]", &[4, 5, 6, 7]),
        ("bond0", &[1, 2, 3, 4, 5]),
        ("nvme0n1", &[8, 9]),
        ("nvme0", &[8, 9]),
        ("vda", &[10]),
        ("ens3", &[11]),
        ("sda", &[12]),
        ("sda1", &[12]),
        ("dm-0", &[12]),
        ("lan0", &[13]),
        ("*q0", &[8]),
    ] {
        let selection = resolve(item).unwrap();
        let mut lines: Vec<u32> =
            all.iter().filter(|it| selection.contains(it)).flat_map(|it| it.irq).collect();
        lines.sort_unstable();
        assert_eq!(lines, expected, "{item}");
    }
    let later = |name| resolve("eth0").unwrap().matches(Context::Hardirq, Some(99), Some(0), name);
    assert!(later("mlx5_comp7@pci:0000:3b:00.0") && !later("mlx5_comp7@pci:0000:3b:00.1"));
    assert!(resolve("lo").unwrap_err().to_string().contains("virtual"));
}

#[test]
fn a_recording_is_selected_from_by_the_device_in_its_handlers_names() {
    let known =
        ["hardirq:5:ice-lan7-TxRx-0", "hardirq:6:ice-lan71-TxRx-0"].map(|it| it.parse().unwrap());
    assert_eq!(Selector::new().irq("lan7").select(&known).unwrap(), [true, false]);
}

#[test]
fn a_device_that_is_awaited_gets_its_queues() {
    let root = server();
    fs::write(root.path().join("proc/interrupts"), " CPU0\n").unwrap();
    let mut selector = Selector::new().hardirq("eth0,eth1");
    selector.waits = true;
    let selection = selector.resolve(&Interrupts::read(root.path()).unwrap()).unwrap();
    let names = ["mlx5_comp1@pci:0000:3b:00.0", "i40e-eth1-TxRx-0", "eth1-rx-0", "eth10-rx-0"];
    let selected = names.map(|name| selection.matches(Context::Hardirq, Some(9), Some(0), name));
    assert_eq!(selected, [true, true, true, false]);
}
