package scratch

import "syscall"

// syncMethod spares crash recovery from opening every file.
const syncMethod = "syncfs"

func tether() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT} }
