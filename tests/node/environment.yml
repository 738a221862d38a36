# The programs of the test node. conda-forge has neither containerd nor BusyBox,
# so `./dev` unpacks those from the distribution's packages.
name: mutantd-node
channels:
  - conda-forge
dependencies:
  - cni-plugins=1.3.0
  - kubernetes-node=1.34.3
  - runc=1.4.1
  - traefik=3.7.1
  - util-linux=2.42.2
