/* The words for P2P, which the tests' stand-in for it shares where there is no GPU. */
#pragma once

#define P2P_NAME "P2P/CUMEM"
#define P2P_ADVICE                                                                                 \
  "If data is lost or damaged, check that the IOMMU is off or in passthrough (iommu=pt) and that " \
  "PCIe ACS is off. Otherwise check free GPU memory, and `nvidia-smi topo -p2p w`: ranks that "    \
  "cannot see each other's GPUs try P2P regardless. NCCL_P2P_DISABLE=1 avoids P2P."
