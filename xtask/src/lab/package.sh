# Installs /perf-irq.deb in the Debian of /debian.tar, runs it and removes it.

mkdir /debian
cd /debian
tar -xf /debian.tar
# Since Debian 13, packages count on these links.
for directory in bin lib sbin; do
    [ -e $directory ] || ln -s usr/$directory $directory
done
mkdir -p dev proc sys tmp var/lib/dpkg/info var/lib/dpkg/updates var/log
touch var/lib/dpkg/status
mv /perf-irq.deb tmp
for directory in dev proc sys; do
    mount -o rbind /$directory $directory
done

# Given a bare name, busybox would run its own dpkg.
in_debian() {
    PATH=/usr/sbin:/usr/bin:/sbin:/bin chroot /debian /usr/bin/env "$@"
}
# Every file but dpkg's own records, and whatever is named after us.
files() {
    find . -xdev \( -name '*perf-irq*' -o ! -type d ! -path './var/lib/dpkg/*' ! -name dpkg.log \) | sort
}

files >/tmp/before
in_debian dpkg --install /tmp/perf-irq.deb
[ -z "$(in_debian dpkg --verify perf-irq)" ]
for file in lib/systemd/system/perf-irq.service share/bash-completion/completions/perf-irq \
    share/man/man1/perf-irq.1.gz share/man/man1/perf-irq-stat.1.gz share/doc/perf-irq/copyright; do
    [ -s usr/$file ]
done
# The unit is not enabled.
[ -z "$(find etc -name 'perf-irq*')" ]
counts_a_handler in_debian perf-irq

in_debian dpkg --purge perf-irq
files | diff /tmp/before -
