/* The compiled kernels. The build gives their path, and compiles this again when they change. */
alignas(16) const unsigned char lockstep_fatbin[] = {
#embed LOCKSTEP_FATBIN
};
