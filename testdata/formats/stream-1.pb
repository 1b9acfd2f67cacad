ú
python
fill.py)xóà¶…Êî˜Òbfc_cpu_allocator_for_gpu6x•é¶…Êî˜Ò*bfc_cpu_allocator_for_gpu€€€ À þ¦Ûí,xÅé¶…Êî˜Ò bfc_cpu_allocator_for_gpu€3xÉé¶…Êî˜Ò'bfc_cpu_allocator_for_gpu À þ¦ÛíWBLúÿÿÿÿÿÿÿÿUnknown6",€bfc_cpu_allocator_for_gpu (0À þ¦Ûíxí¶…Êî˜-xïî·…Êî˜Ò!bfc_cpu_allocator_for_gpu€‚ 5xóî·…Êî˜Ò)bfc_cpu_allocator_for_gpu€€  À¢þ¦Ûí(Jbfc_cpu_allocator_for_gpux•ò·…Êî˜+x›ò·…Êî˜Òbfc_cpu_allocator_for_gpux›ò·…Êî˜ÊXRMÞßÄì²‰•ç¶x"=
€€"-€€ €€ bfc_cpu_allocator_for_gpu 0À¢þ¦ÛíxÞ’¹…Êî˜-x“¹…Êî˜Ò!bfc_cpu_allocator_for_gpu€€@5x’“¹…Êî˜Ò)bfc_cpu_allocator_for_gpu€€  À¢ž§ÛícBXÞßÄì²‰•ç¶
activation?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0À¢ž§Ûíx¡“¹…Êî˜cRXÞßÄì²‰•ç¶
activation"?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0À¢ž§Ûíxä•¹…Êî˜xä•¹…Êî˜ÊXRM…›‡©Ê€öŒÏx"=
€€"-€€ €€ bfc_cpu_allocator_for_gpu 0À¢þ¦Ûíx¯¯¹…Êî˜-xÀ¯¹…Êî˜Ò!bfc_cpu_allocator_for_gpu€þ5xÄ¯¹…Êî˜Ò)bfc_cpu_allocator_for_gpu€€  À¢¾§ÛícBX…›‡©Ê€öŒÏ
activation?
€€"/€€ €þ?bfc_cpu_allocator_for_gpu (0À¢¾§ÛíxÐ¯¹…Êî˜cRX…›‡©Ê€öŒÏ
activation"?
€€"/€€ €þ?bfc_cpu_allocator_for_gpu (0À¢¾§Ûíxé±¹…Êî˜xé±¹…Êî˜ÊXRMÿÚê·¾ß»‡Æx"=
€€"-€€ €€ bfc_cpu_allocator_for_gpu 0À¢þ¦ÛíxŽ´¹…Êî˜6xÁ´¹…Êî˜Ò*bfc_cpu_allocator_for_gpu€€€ Ààý Ûí.xëµ¹…Êî˜Ò"bfc_cpu_allocator_for_gpu€þŸ5xñµ¹…Êî˜Ò)bfc_cpu_allocator_for_gpu€€  Ààý ÛícBXÿÚê·¾ß»‡Æ
activation?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0Ààý Ûíx™¶¹…Êî˜cRXÿÚê·¾ß»‡Æ
activation"?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0Ààý ÛíxÑ¸¹…Êî˜xÑ¸¹…Êî˜ÊXRMËŠâ÷Ã¾™ªÖx"=
€€"-€€ €€ bfc_cpu_allocator_for_gpu 0À¢þ¦Ûíx°»¹…Êî˜.xÇ»¹…Êî˜Ò"bfc_cpu_allocator_for_gpu€þ¿5xÊ»¹…Êî˜Ò)bfc_cpu_allocator_for_gpu€€  Àà¡ÛícBXËŠâ÷Ã¾™ªÖ
activation?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0Àà¡Ûíx×»¹…Êî˜cRXËŠâ÷Ã¾™ªÖ
activation"?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0Àà¡Ûíx¸¾¹…Êî˜x¸¾¹…Êî˜ÊXRM¢ííÞƒëùêÑx"=
€€"-€€ €€ bfc_cpu_allocator_for_gpu 0À¢þ¦ÛíxýÀ¹…Êî˜.xˆÁ¹…Êî˜Ò"bfc_cpu_allocator_for_gpu€þß5x‹Á¹…Êî˜Ò)bfc_cpu_allocator_for_gpu€€  Àà½¡ÛícBX¢ííÞƒëùêÑ
activation?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0Àà½¡Ûíx’Á¹…Êî˜cRX¢ííÞƒëùêÑ
activation"?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0Àà½¡ÛíxÃÃ¹…Êî˜xÃÃ¹…Êî˜ÊXRM÷ô½ò¦¯ùÁx"=
€€"-€€ €€ bfc_cpu_allocator_for_gpu 0À¢þ¦Ûíx®Æ¹…Êî˜.xÂÆ¹…Êî˜Ò"bfc_cpu_allocator_for_gpu€þÿ5xÅÆ¹…Êî˜Ò)bfc_cpu_allocator_for_gpu€€  ÀàÝ¡ÛícBX÷ô½ò¦¯ùÁ
activation?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0ÀàÝ¡ÛíxÍÆ¹…Êî˜cRX÷ô½ò¦¯ùÁ
activation"?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0ÀàÝ¡Ûíx¥Ê¹…Êî˜x¥Ê¹…Êî˜ÊXRM¥ÑÆÓüÕ¡½ x"=
€€"-€€ €€ bfc_cpu_allocator_for_gpu 0À¢þ¦ÛíxÍ¹…Êî˜.xŒÍ¹…Êî˜Ò"bfc_cpu_allocator_for_gpu€þŸ5xÍ¹…Êî˜Ò)bfc_cpu_allocator_for_gpu€€  Ààý¡ÛícBX¥ÑÆÓüÕ¡½ 
activation?
€€"/€€ €€ bfc_cpu_allocator_for_gpu 	(0Ààý¡Ûíx˜Í¹…Êî˜cRX¥ÑÆÓüÕ¡½ 
activation"?
€€"/€€ €€ bfc_cpu_allocator_for_gpu 	(0Ààý¡ÛíxéÏ¹…Êî˜xéÏ¹…Êî˜ÊXRMÐøÄîÕ’Àøðx"=
€€"-€€ €€ bfc_cpu_allocator_for_gpu 0À¢þ¦ÛíxíÒ¹…Êî˜.x€Ó¹…Êî˜Ò"bfc_cpu_allocator_for_gpu€þ¿5x…Ó¹…Êî˜Ò)bfc_cpu_allocator_for_gpu€€  Àà¢ÛícBXÐøÄîÕ’Àøð
activation?
€€"/€€ €€ bfc_cpu_allocator_for_gpu 
(0Àà¢Ûíx’Ó¹…Êî˜cRXÐøÄîÕ’Àøð
activation"?
€€"/€€ €€ bfc_cpu_allocator_for_gpu 
(0Àà¢ÛíxñÖ¹…Êî˜xñÖ¹…Êî˜Ê	XRMï»ªøäš€Œ•x"=
€€"-€€ €€ bfc_cpu_allocator_for_gpu 0À¢þ¦ÛíxÒÙ¹…Êî˜.xãÙ¹…Êî˜Ò"bfc_cpu_allocator_for_gpu€þß5xçÙ¹…Êî˜Ò)bfc_cpu_allocator_for_gpu€€  Àà½¢ÛícBXï»ªøäš€Œ•
activation?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0Àà½¢ÛíxóÙ¹…Êî˜cRXï»ªøäš€Œ•
activation"?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0Àà½¢Ûíx¯Ü¹…Êî˜x¯Ü¹…Êî˜Ê
XRM…Ñ¤Ù£‘ùèÛx"=
€€"-€€ €€ bfc_cpu_allocator_for_gpu 0À¢þ¦ÛíxôÞ¹…Êî˜.xƒß¹…Êî˜Ò"bfc_cpu_allocator_for_gpu€þÿ5x†ß¹…Êî˜Ò)bfc_cpu_allocator_for_gpu€€  ÀàÝ¢ÛícBX…Ñ¤Ù£‘ùèÛ
activation?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0ÀàÝ¢Ûíxß¹…Êî˜cRX…Ñ¤Ù£‘ùèÛ
activation"?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0ÀàÝ¢Ûíx­á¹…Êî˜x­á¹…Êî˜ÊXRMÎ‰·âÇ·ÔÄéx"=
€€"-€€ €€ bfc_cpu_allocator_for_gpu 0À¢þ¦Ûíxïã¹…Êî˜6x©ä¹…Êî˜Ò*bfc_cpu_allocator_for_gpu€€€ ÀàÿþÙí.xûä¹…Êî˜Ò"bfc_cpu_allocator_for_gpu€þŸ5x‚å¹…Êî˜Ò)bfc_cpu_allocator_for_gpu€€  ÀàÿþÙícBXÎ‰·âÇ·ÔÄé
activation?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0ÀàÿþÙíx‘å¹…Êî˜cRXÎ‰·âÇ·ÔÄé
activation"?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0ÀàÿþÙíxÃç¹…Êî˜xÃç¹…Êî˜ÊXRM½¶œå¸ÆôÎ¢x"=
€€"-€€ €€ bfc_cpu_allocator_for_gpu 0À¢þ¦Ûíxèê¹…Êî˜.xøê¹…Êî˜Ò"bfc_cpu_allocator_for_gpu€þ¿5xûê¹…Êî˜Ò)bfc_cpu_allocator_for_gpu€€  ÀàŸÿÙícBX½¶œå¸ÆôÎ¢
activation?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0ÀàŸÿÙíxƒë¹…Êî˜cRX½¶œå¸ÆôÎ¢
activation"?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0ÀàŸÿÙíx í¹…Êî˜x í¹…Êî˜ÊXRM³·Žˆ¥ÃÏ¥Øx"=
€€"-€€ €€ bfc_cpu_allocator_for_gpu 0À¢þ¦Ûíxíï¹…Êî˜.xøï¹…Êî˜Ò"bfc_cpu_allocator_for_gpu€þß5xûï¹…Êî˜Ò)bfc_cpu_allocator_for_gpu€€  Àà¿ÿÙícBX³·Žˆ¥ÃÏ¥Ø
activation?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0Àà¿ÿÙíx‚ð¹…Êî˜cRX³·Žˆ¥ÃÏ¥Ø
activation"?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0Àà¿ÿÙíx¯ò¹…Êî˜x¯ò¹…Êî˜ÊXRM¡Šôå¿ž£Éx"=
€€"-€€ €€ bfc_cpu_allocator_for_gpu 0À¢þ¦Ûíx˜õ¹…Êî˜.x¤õ¹…Êî˜Ò"bfc_cpu_allocator_for_gpu€þÿ5x§õ¹…Êî˜Ò)bfc_cpu_allocator_for_gpu€€  ÀàßÿÙícBX¡Šôå¿ž£É
activation?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0ÀàßÿÙíx¯õ¹…Êî˜cRX¡Šôå¿ž£É
activation"?
€€"/€€ €€ bfc_cpu_allocator_for_gpu (0ÀàßÿÙíxñ÷¹…Êî˜xñ÷¹…Êî˜ÊXRMüÛÀÓËÙÊÅîx"=
€€"-€€ €€ bfc_cpu_allocator_for_gpu 0À¢þ¦Ûíx½ú¹…Êî˜Ÿâ›
´
bfc_cpu_allocator_for_gpu€(	
€€€€€€ (ÀàÿþÙí€€  ÿÿÿÿÿÿÿÿÿ@ÀàŸÿÙí€€  ÿÿÿÿÿÿÿÿÿ@Àà¿ÿÙí€€  ÿÿÿÿÿÿÿÿÿ@ÀàßÿÙí€€  ÿÿÿÿÿÿÿÿÿ@Ààý Ûí€€  ÿÿÿÿÿÿÿÿÿ@Àà¡Ûí€€  ÿÿÿÿÿÿÿÿÿ@Àà½¡Ûí€€  ÿÿÿÿÿÿÿÿÿ@ÀàÝ¡Ûí€€  ÿÿÿÿÿÿÿÿÿ@Ààý¡Ûí€€  ÿÿÿÿÿÿÿÿÿ@Àà¢Ûí€€  ÿÿÿÿÿÿÿÿÿ@Àà½¢Ûí€€  ÿÿÿÿÿÿÿÿÿ@ÀàÝ¢Ûí€€  ÿÿÿÿÿÿÿÿÿ@À þ¦Ûí€À¢þ¦Ûí€€  ÿÿÿÿÿÿÿÿÿ@À¢ž§Ûí€€  ÿÿÿÿÿÿÿÿÿ@À¢¾§Ûí€þ? ÿÿÿÿÿÿÿÿÿ@*€þÿ€þÿ €þ?
activation€€ "€€€*€þÿ2€þÿ:€€€B€€àü(JÀàÿþÙíÀàý ÛíÀ þ¦ÛíR€€ R€þ?X`Ž/ê,
bfc_cpu_allocator_for_gpu
€€(Í/ê,
bfc_cpu_allocator_for_gpu
€€(Î/ê,
bfc_cpu_allocator_for_gpu
€€(Û(Jbfc_cpu_allocator_for_gpuxçŽ©ŠÊî˜-x†©ŠÊî˜Ò!bfc_cpu_allocator_for_gpu€€ (Jbfc_cpu_allocator_for_gpux˜©ŠÊî˜-xœ©ŠÊî˜Ò!bfc_cpu_allocator_for_gpu€€ (Jbfc_cpu_allocator_for_gpux£©ŠÊî˜-x¦©ŠÊî˜Ò!bfc_cpu_allocator_for_gpu€€ (Jbfc_cpu_allocator_for_gpux¯©ŠÊî˜-x²©ŠÊî˜Ò!bfc_cpu_allocator_for_gpu€€ (Jbfc_cpu_allocator_for_gpux¸©ŠÊî˜-x»©ŠÊî˜Ò!bfc_cpu_allocator_for_gpu€€ (Jbfc_cpu_allocator_for_gpuxÂ©ŠÊî˜-xÅ©ŠÊî˜Ò!bfc_cpu_allocator_for_gpu€€ (Jbfc_cpu_allocator_for_gpuxË©ŠÊî˜-xÎ©ŠÊî˜Ò!bfc_cpu_allocator_for_gpu€€ (J
bfc_cpu_allocator_for_gpuxÔ©ŠÊî˜-x×©ŠÊî˜Ò!bfc_cpu_allocator_for_gpu€€ (J	bfc_cpu_allocator_for_gpuxÝ©ŠÊî˜-xá©ŠÊî˜Ò!bfc_cpu_allocator_for_gpu€€ (Jbfc_cpu_allocator_for_gpuxç©ŠÊî˜-xê©ŠÊî˜Ò!bfc_cpu_allocator_for_gpu€€ (Jbfc_cpu_allocator_for_gpuxð©ŠÊî˜-xó©ŠÊî˜Ò!bfc_cpu_allocator_for_gpu€€ (Jbfc_cpu_allocator_for_gpuxù©ŠÊî˜-xü©ŠÊî˜Ò!bfc_cpu_allocator_for_gpu€€ (Jbfc_cpu_allocator_for_gpux‚©ŠÊî˜-x…©ŠÊî˜Ò!bfc_cpu_allocator_for_gpu€€ (Jbfc_cpu_allocator_for_gpux©ŠÊî˜-x©ŠÊî˜Ò!bfc_cpu_allocator_for_gpu€€ (Jbfc_cpu_allocator_for_gpux–©ŠÊî˜-x™©ŠÊî˜Ò!bfc_cpu_allocator_for_gpu€€ ‚