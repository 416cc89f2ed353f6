/* gcc 12 gave condition_variable::wait a new symbol version, only so that a waiting thread can be
   cancelled. Binding the old one lets a wheel load with RHEL 8's and 9's libstdc++. */
__asm__(".symver _ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE,"
        "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE@GLIBCXX_3.4.11");
